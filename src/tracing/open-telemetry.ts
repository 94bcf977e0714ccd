// A tracer over OpenTelemetry's SDK. Spans wait in its bounded queue, so a slow collector delays no job.
import { setTimeout as delay } from 'node:timers/promises';
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { parseTraceParent, setGlobalErrorHandler } from '@opentelemetry/core';
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { causeOf } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { Span, SpanOptions, Tracer } from '../core/tracing.ts';
import type { OtlpProtocol } from './settings.ts';

const FLUSH_MS_MAX = 1000;
const WARN_EVERY_MS = 60_000;

const exporters = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
};
const kinds = { server: SpanKind.SERVER, client: SpanKind.CLIENT, consumer: SpanKind.CONSUMER };

function warnOfLostSpans(log: Log): void {
  let warnedAt = Number.NEGATIVE_INFINITY;
  setGlobalErrorHandler((error) => {
    if (performance.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = performance.now();
    log.warn({ cause: causeOf(error) }, 'Spans could not be sent. Check OTEL_EXPORTER_OTLP_ENDPOINT.');
  });
}

export async function createTracer(protocol: OtlpProtocol, role: string, log: Log): Promise<Tracer> {
  const { OTLPTraceExporter } = await exporters[protocol]();
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(
        resourceFromAttributes({ 'service.name': 'sluice', 'sluice.role': role, 'process.pid': process.pid }),
      )
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
  });
  const tracer = provider.getTracer('sluice');
  warnOfLostSpans(log);

  function start(name: string, { parent, kind, startedAt, attributes }: SpanOptions): Span {
    const above = parent && parseTraceParent(parent);
    const context = above ? trace.setSpanContext(ROOT_CONTEXT, { ...above, isRemote: true }) : ROOT_CONTEXT;
    const span = tracer.startSpan(
      name,
      { kind: kind && kinds[kind], startTime: startedAt, attributes },
      context,
    );
    const { traceId, spanId, traceFlags } = span.spanContext();
    const traceparent = `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
    return {
      traceparent,
      child: (name, options) => start(name, { ...options, parent: traceparent }),
      end({ name, attributes, error } = {}) {
        if (!span.isRecording()) return;
        if (name) span.updateName(name);
        if (error) span.setStatus({ code: SpanStatusCode.ERROR });
        span.setAttributes({ ...attributes, 'error.type': error }).end();
      },
    };
  }
  return { start, flush: () => Promise.race([provider.forceFlush().catch(() => {}), delay(FLUSH_MS_MAX)]) };
}
