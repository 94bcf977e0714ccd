// Requests in the log. A line has the route's pattern, since a relayed path or query may hold a secret.
import type { Context, MiddlewareHandler } from 'hono';
import type { ErrorCode, SluiceError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { tracingOf } from './headers.ts';

/** A job's id stands in for a request id that the caller did not give, as it does in a worker's log. */
export function requestFields(c: Context) {
  const job: string | undefined = c.get('job');
  const { requestId = job, traceparent } = tracingOf(c);
  return { method: c.req.method, route: c.req.routePath, requestId, traceparent, job };
}

export function accessLog(log: Log): MiddlewareHandler {
  return async (c, next) => {
    const startedAt = performance.now();
    await next();
    const { status, headers } = c.res;
    const fields = requestFields(c);
    log.debug(
      {
        ...fields,
        requestId: fields.requestId ?? headers.get('x-request-id') ?? undefined,
        status,
        code: headers.get('sluice-error') ?? undefined,
        ms: Math.round((performance.now() - startedAt) * 100) / 100,
      },
      'Answered a request',
    );
  };
}

/** An outage fails every request, and writing a line for each would add to it. */
const REPEAT_MS = 1000;
const lastLogged = new Map<ErrorCode, { at: number; skipped: number }>();

/** Logs a hang-up or a 5xx, unless it only tells a probe that the service is not ready. */
export function logFailure(log: Log, c: Context, { code, status, message }: SluiceError): void {
  const isHangUp = code === 'caller_hung_up';
  if (!isHangUp && (status < 500 || code === 'not_ready')) return;
  const last = lastLogged.get(code);
  if (last && Date.now() - last.at < REPEAT_MS) {
    last.skipped++;
    return;
  }
  lastLogged.set(code, { at: Date.now(), skipped: 0 });
  log[isHangUp ? 'info' : 'error'](
    { ...requestFields(c), status, code, skipped: last?.skipped || undefined },
    message,
  );
}
