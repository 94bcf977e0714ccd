// What the code knows of tracing. A process has a tracer only when OpenTelemetry's variables ask for one.
import { type Job, type Report, targetName } from './job.ts';

export type Attributes = Record<string, string | number | boolean | undefined>;

export interface SpanOptions {
  /** A `traceparent`. Without one, the span starts a trace. */
  parent?: string;
  kind?: 'server' | 'client' | 'consumer';
  /** Milliseconds since the epoch; by default, now. */
  startedAt?: number;
  attributes?: Attributes;
}

export interface Span {
  readonly traceparent: string;
  child(name: string, options?: Omit<SpanOptions, 'parent'>): Span;
  /** `error` is a code and not a message, which could quote a caller's input. Only the first end counts. */
  end(result?: { name?: string; attributes?: Attributes; error?: string }): void;
}

export interface Tracer {
  start(name: string, options: SpanOptions): Span;
  /** Sends the spans that have ended, for a second at most. */
  flush(): Promise<void>;
}

const attributesOf = ({ id, target, owner, spec }: Job): Attributes => ({
  'sluice.job.id': id,
  'sluice.target': target,
  'sluice.key': owner,
  'sluice.request.id': spec.requestId,
});

/** A span under the request that made the job. A job that came with no trace has none. */
export function startJobSpan(tracer: Tracer, job: Job, name: string, options: SpanOptions): Span | undefined {
  const parent = job.spec.traceparent;
  if (!parent) return undefined;
  return tracer.start(name, {
    ...options,
    parent,
    attributes: { ...attributesOf(job), ...options.attributes },
  });
}

/** Records how long a job has waited, and starts the span of this attempt at it. */
export function startAttemptSpan(tracer: Tracer, job: Job & { note?: string }): Span | undefined {
  const name = targetName(job.target);
  // A job that was put back has had a span for its earlier wait.
  const startedAt = job.note === undefined ? job.createdAt : job.startAt;
  startJobSpan(tracer, job, `wait ${name}`, { startedAt })?.end();
  return startJobSpan(tracer, job, `process ${name}`, { kind: 'consumer' });
}

export function endAttemptSpan(span: Span, { state, report }: { state: string; report?: Report }): void {
  span.end({
    attributes: { 'sluice.job.state': state, 'sluice.model.version': report?.version },
    error: state === 'failed' ? report?.code : undefined,
  });
}
