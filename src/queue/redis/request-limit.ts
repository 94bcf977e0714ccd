// Tells a Redis that refuses a request for its size from one that is down. Redis itself only closes the connection.
import { messageOf, SluiceError } from '../../core/errors.ts';
import { formatBytes } from '../../core/text.ts';
import { CONNECTION_CLOSED, type RedisConnection } from './connection.ts';

const LIMIT_SETTINGS = ['proto-max-bulk-len', 'client-query-buffer-limit'];
/** Redis's words, if they arrive before it closes, and those of hosted services. */
const SIZE_REFUSAL = /invalid bulk length|request size|too (big|large)/i;

const wasClosed = (error: unknown) => messageOf(error).includes(CONNECTION_CLOSED);

/** The request may have run, so it is not sent again. One of its size that does nothing is. */
async function closesAgain(connection: RedisConnection, bytes: number): Promise<boolean> {
  const probe = connection.call((client) => client.eval('return 1', 0, Buffer.alloc(bytes)), bytes);
  return probe.then(
    () => false,
    (error) => wasClosed(error) || SIZE_REFUSAL.test(messageOf(error)),
  );
}

/** Hosted services refuse CONFIG. */
async function settingBelow(connection: RedisConnection, bytes: number) {
  for (const name of LIMIT_SETTINGS) {
    const reply = await connection.call((client) => client.config('GET', name).catch(() => []));
    const limit = Number((reply as string[])[1]);
    // The buffer also holds the rest of the request.
    if (limit < bytes * 1.1) return { name, limit };
  }
  return undefined;
}

/**
 * What to throw for a write of `bytes` on `used` that failed with `error`: `body_too_large` if its size was the cause.
 * `main` is another connection to the same Redis, which an outage would have closed too.
 */
export async function explainFailedWrite(
  error: unknown,
  bytes: number,
  { used, main }: Record<'used' | 'main', RedisConnection>,
): Promise<unknown> {
  const said = SIZE_REFUSAL.test(messageOf(error)) && messageOf(error).replace(/^[^:]*: |\.$/g, '');
  const { stream } = main.client;
  if (!said && !(wasClosed(error) && (await closesAgain(used, bytes)))) return error;
  const setting = await settingBelow(main, bytes);
  if (!said && stream !== main.client.stream) return error;

  const limit = setting
    ? `its ${setting.name} is ${formatBytes(setting.limit)}`
    : `that is over its ${LIMIT_SETTINGS.join(' or ')}, or its provider's limit on a request${said ? ` (${said})` : ''}`;
  const message = `Redis refuses to take ${formatBytes(bytes)} in one request: ${limit}. Raise that limit, or make the job smaller.`;
  return new SluiceError('body_too_large', message, { bound: setting?.name ?? LIMIT_SETTINGS[0] });
}

export const isOverRequestLimit = (error: unknown): error is SluiceError =>
  error instanceof SluiceError && error.code === 'body_too_large';
