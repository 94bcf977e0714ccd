// Whether OpenTelemetry's variables ask for traces. Its SDK reads the rest of them itself.
import type { Environment } from '../core/config/config.ts';
import { SetupError } from '../core/errors.ts';
import { quote } from '../core/text.ts';

const protocols = ['http/protobuf', 'http/json', 'grpc'] as const;
export type OtlpProtocol = (typeof protocols)[number];

/** Undefined when tracing is off. */
export function readOtlpProtocol(environment: Environment): OtlpProtocol | undefined {
  const read = (name: string) => environment[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const readOtlp = (name: string) => read(`EXPORTER_OTLP_TRACES_${name}`) ?? read(`EXPORTER_OTLP_${name}`);

  const exporter = read('TRACES_EXPORTER') ?? (readOtlp('ENDPOINT') ? 'otlp' : 'none');
  if (exporter === 'none' || read('SDK_DISABLED') === 'true') return undefined;
  if (exporter !== 'otlp') {
    throw new SetupError(
      `OTEL_TRACES_EXPORTER is ${quote(exporter)}, but Sluice sends traces only by OTLP. Set it to "otlp" or "none".`,
    );
  }
  const asked = readOtlp('PROTOCOL') ?? 'http/protobuf';
  const protocol = protocols.find((name) => name === asked);
  if (protocol) return protocol;
  throw new SetupError(
    `OTEL_EXPORTER_OTLP_PROTOCOL is ${quote(asked)}. Set it to one of ${protocols.join(', ')}.`,
  );
}
