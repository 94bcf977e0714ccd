// The request headers that mean the same on every route.
import type { Context } from 'hono';
import { SluiceError } from '../../core/errors.ts';
import { limits } from '../../core/limits.ts';
import { formatDuration, quote } from '../../core/text.ts';
import { parseDuration } from '../../core/units.ts';

export interface Preferences {
  respondAsync: boolean;
  /** Infinite for a bare `wait`. */
  waitMs?: number;
}

/** RFC 7240: the first of each name counts, and what is not understood is ignored. */
export function parsePrefer(header = ''): Preferences {
  const preferences = header
    .toLowerCase()
    .split(',')
    .map((item) => item.split(';')[0]?.replace(/[\s"]/g, '') ?? '');
  const wait = preferences.find((item) => /^wait(=\d+(\.\d+)?)?$/.test(item));
  const waitMs = wait === 'wait' ? Number.POSITIVE_INFINITY : Number(wait?.slice('wait='.length)) * 1000;
  return { respondAsync: preferences.includes('respond-async'), waitMs: waitMs > 0 ? waitMs : undefined };
}

function badHeader(field: string, expected: string, got: string): SluiceError {
  return new SluiceError('malformed_request', `${field}: expected ${expected}, got ${quote(got)}.`, {
    field,
  });
}

export function cancelAfterMsOf(c: Context): number | undefined {
  const header = c.req.header('cancel-after');
  if (header === undefined) return undefined;
  const ms = parseDuration(/^[\d.]+$/.test(header) ? `${header}s` : header);
  if (ms && ms <= limits.deadlineMsMax) return ms;
  const expected = `seconds or a duration such as "1h30m", above zero and up to ${formatDuration(limits.deadlineMsMax)}`;
  throw badHeader('Cancel-After', expected, header);
}

export function idempotencyKeyOf(c: Context): string | undefined {
  const header = c.req.header('idempotency-key');
  const key = header?.replace(/^"(.*)"$/, '$1');
  if (key === '' || (key && key.length > 512)) throw badHeader('Idempotency-Key', '1 to 512 characters', key);
  return key;
}

/** Someone who knows the relay may well send these to a model, and the job would start at once. */
export function refuseRelayHeaders(c: Context): void {
  const field = ['Sluice-Delay', 'Sluice-Metadata'].find((name) => c.req.header(name) !== undefined);
  if (!field) return;
  const message = `${field} is only for /relay. A new prediction takes "delay" and "metadata" in its body.`;
  throw new SluiceError('malformed_request', message, { field });
}

export const requestIdPattern = /^[\w.:=/+-]{1,128}$/;

/** Values of any other form are dropped, since these go into logs and replies. */
export function tracingOf(c: Context): { requestId?: string; traceparent?: string } {
  return {
    requestId: c.req.header('x-request-id')?.match(requestIdPattern)?.[0],
    // The gateway's own span, where it has one, stands between the caller's and the job's.
    traceparent:
      c.get('traceparent') ??
      c.req.header('traceparent')?.match(/^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}$/)?.[0],
  };
}
