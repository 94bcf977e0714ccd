import type { Environment } from '../core/config/config.ts';
import type { Log } from '../core/log.ts';
import type { Tracer } from '../core/tracing.ts';
import { readOtlpProtocol } from './settings.ts';

/** When tracing is off, nothing of OpenTelemetry is loaded. */
export async function startTracing(
  environment: Environment,
  role: string,
  log: Log,
): Promise<Tracer | undefined> {
  const protocol = readOtlpProtocol(environment);
  return protocol && (await import('./open-telemetry.ts')).createTracer(protocol, role, log);
}
