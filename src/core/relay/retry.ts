// What follows a send: the caller's answer, another try, or giving up.
import { backoffMs } from '../backoff.ts';
import type { ErrorCode } from '../errors.ts';
import { formatBytes, formatDuration } from '../text.ts';
import { headerOf } from './headers.ts';
import type { Refusal } from './hints.ts';
import type { UpstreamReply } from './message.ts';

export type SendResult =
  | { kind: 'reply'; reply: UpstreamReply; retryAfterMs?: number; refusal?: Refusal }
  /** No connection was made, so nothing was sent. */
  | { kind: 'unreachable'; cause: string }
  /** It was sent, and no whole reply came. */
  | { kind: 'cut'; cause: string }
  | { kind: 'oversized' };

/** What a send shows of the upstream as a whole. */
export type Sign = 'answered' | 'refused' | 'failed';

/** A job's sends so far. */
export interface Tally {
  failures: number;
  refusals: number;
}

export interface Circumstances {
  settings: Record<'max_attempts' | 'max_refusals' | 'max_pause' | 'max_reply', number>;
  tally: Tally;
  repeatable: boolean;
  /** Part of the reply has gone to the caller. */
  streamed: boolean;
  /** Until the job's deadline. */
  msLeft: number;
  /** From 0 to 1. */
  random: number;
}

export type Step =
  | { next: 'answer' }
  | { next: 'retry'; tally: Tally; delayMs?: number }
  | { next: 'fail'; code: ErrorCode; error: string };

/** These say that the call was not acted on. 529 is Anthropic's "overloaded". */
const TURNED_AWAY = [408, 503, 529];
/** These may come after the work was done. */
const BROKE = [500, 502, 504];
const RETRY_MS = { first: 500, max: 30_000 };
/** With less time than this left for a retry, the caller is better served by the reply in hand. */
const LAST_CALL_MS = 3000;

export function isRepeatable(method: string, { safe_to_repeat }: { safe_to_repeat?: boolean }): boolean {
  return safe_to_repeat || ['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE'].includes(method);
}

export function signOf(result: SendResult): Sign {
  if (result.kind !== 'reply') return result.kind === 'oversized' ? 'answered' : 'failed';
  const { reply, refusal } = result;
  if (refusal) return refusal === 'rate_limit' ? 'refused' : 'answered';
  // A 500 is as likely to be about this one call.
  return [502, 503, 504, 529].includes(reply.status) ? 'failed' : 'answered';
}

function deservesRetry(reply: UpstreamReply, refusal: Refusal | undefined, repeatable: boolean): boolean {
  if (headerOf(reply.headers, 'x-should-retry') === 'false') return false;
  if (refusal) return refusal === 'rate_limit';
  return TURNED_AWAY.includes(reply.status) || (repeatable && BROKE.includes(reply.status));
}

function retry(what: string, isRefusal: boolean, askedMs: number, circumstances: Circumstances): Step {
  const { settings, tally, msLeft, random } = circumstances;
  const giveUp = (why: string): Step => ({
    next: 'fail',
    code: 'upstream_failed',
    error: `${what}, ${why}.`,
  });
  const [counter, bound] = isRefusal
    ? (['refusals', 'max_refusals'] as const)
    : (['failures', 'max_attempts'] as const);
  const count = tally[counter] + 1;
  // A refusal pauses the whole upstream, so the job keeps its place at the front.
  const delayMs = isRefusal ? undefined : backoffMs(count, RETRY_MS.first, RETRY_MS.max) * (0.5 + random / 2);

  if (askedMs > settings.max_pause)
    return giveUp(`and asked for a wait of ${formatDuration(askedMs)} (max_pause)`);
  if (count >= settings[bound])
    return giveUp(`and the call was given up after ${count} ${counter} (${bound})`);
  if (Math.max(askedMs, delayMs ?? 0) + LAST_CALL_MS > msLeft) return giveUp('with no time left for a retry');
  return { next: 'retry', tally: { ...tally, [counter]: count }, delayMs };
}

export function stepAfter(result: SendResult, circumstances: Circumstances): Step {
  const { settings, repeatable, streamed } = circumstances;
  if (result.kind === 'oversized') {
    const error = `The upstream's reply is larger than ${formatBytes(settings.max_reply)} (max_reply).`;
    return { next: 'fail', code: 'upstream_reply_too_large', error };
  }
  if (result.kind === 'unreachable') {
    return retry(`The upstream cannot be reached (${result.cause})`, false, 0, circumstances);
  }
  if (result.kind === 'cut') {
    const what = `The upstream gave no whole reply (${result.cause})`;
    if (streamed)
      return { next: 'fail', code: 'upstream_failed', error: `${what}, and part had been passed on.` };
    if (repeatable) return retry(what, false, 0, circumstances);
    const error = `${what}, and may have acted on the call. It was not sent again (safe_to_repeat).`;
    return { next: 'fail', code: 'outcome_unknown', error };
  }
  const { reply, refusal, retryAfterMs = 0 } = result;
  if (!deservesRetry(reply, refusal, repeatable)) return { next: 'answer' };
  return retry(
    `The upstream answered ${reply.status}`,
    refusal === 'rate_limit',
    retryAfterMs,
    circumstances,
  );
}
