// What follows a send: the caller's answer, another try, or giving up.
import { backoffMs } from '../backoff.ts';
import type { ErrorCode } from '../errors.ts';
import { formatBytes, formatDuration } from '../text.ts';
import { headerOf } from './headers.ts';
import type { Refusal } from './hints.ts';
import type { UpstreamReply } from './message.ts';

export type SendResult =
  | { kind: 'reply'; reply: UpstreamReply; retryAfterMs?: number; refusal?: Refusal; reason?: string }
  /** No connection was made, so nothing was sent. */
  | { kind: 'unreachable'; cause: string }
  /** It was sent, and no whole reply came. */
  | { kind: 'cut'; cause: string }
  | { kind: 'oversized' };

/** What a send shows of the endpoint. A call is `refused` for its rate, and `declined` for what it is. */
export type Sign = 'answered' | 'declined' | 'refused' | 'failed';

export const faultCauses = [
  'unreachable',
  'no_reply',
  'server_error',
  'credentials',
  'forbidden',
  'quota',
] as const;
export type FaultCause = (typeof faultCauses)[number];

/** A failure that, in a run of them, says that the endpoint is broken and not the calls. */
export interface Fault {
  cause: FaultCause;
  reason: string;
  /** The upstream may have acted on the call, so it cannot be sent again. */
  losesJob: boolean;
}

/** A job's sends so far. */
export interface Tally {
  failures: number;
  refusals: number;
  /** How often each endpoint has failed it. */
  tried?: Record<string, number>;
}

export interface Circumstances {
  settings: Record<'max_attempts' | 'max_refusals' | 'max_pause' | 'max_reply', number>;
  tally: Tally;
  repeatable: boolean;
  /** Part of the reply has gone to the caller. */
  streamed: boolean;
  /** It is a background job, and the endpoint is down. */
  isHeld?: boolean;
  /** Where it was sent, and the other endpoints that have yet to fail it. */
  endpoint?: string;
  untried?: { standby: boolean }[];
  /** Until the job's deadline. */
  msLeft: number;
  /** From 0 to 1. */
  random: number;
}

export type Step =
  | { next: 'answer' }
  | { next: 'retry'; tally: Tally; delayMs?: number; cause: string }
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

function faultCauseOf(result: SendResult): FaultCause | undefined {
  if (result.kind === 'oversized') return undefined;
  if (result.kind !== 'reply') return result.kind === 'cut' ? 'no_reply' : 'unreachable';
  const { reply, refusal } = result;
  if (refusal) return refusal === 'quota' || refusal === 'credentials' ? refusal : undefined;
  if (reply.status === 402) return 'quota';
  if (reply.status === 403) return 'forbidden';
  // 501 and 505 are about the call. Those past 519 are a proxy's, about the server behind it.
  return [...BROKE, 503].includes(reply.status) || reply.status >= 520 ? 'server_error' : undefined;
}

function whatHappened(result: Exclude<SendResult, { kind: 'oversized' }>): string {
  if (result.kind === 'unreachable') return `The upstream cannot be reached (${result.cause})`;
  if (result.kind === 'cut') return `The upstream gave no whole reply (${result.cause})`;
  return `The upstream answered ${result.reply.status}${result.reason ? ` (${result.reason})` : ''}`;
}

export function faultOf(result: SendResult, repeatable: boolean): Fault | undefined {
  const cause = faultCauseOf(result);
  if (!cause || result.kind === 'oversized') return undefined;
  const mayHaveActed =
    result.kind === 'reply'
      ? cause === 'server_error' && !TURNED_AWAY.includes(result.reply.status)
      : result.kind === 'cut';
  return { cause, reason: `${whatHappened(result)}.`, losesJob: mayHaveActed && !repeatable };
}

export function signOf(result: SendResult): Sign {
  if (faultCauseOf(result)) return 'failed';
  if (result.kind !== 'reply') return 'answered';
  if (result.refusal === 'rate_limit') return 'refused';
  return result.reply.status < 400 ? 'answered' : 'declined';
}

const giveUp = (what: string, why: string): Step => ({
  next: 'fail',
  code: 'upstream_failed',
  error: `${what}, ${why}.`,
});

function refusalOfWait(what: string, askedMs: number, delayMs: number, circumstances: Circumstances) {
  if (askedMs > circumstances.settings.max_pause)
    return giveUp(what, `and asked for a wait of ${formatDuration(askedMs)} (max_pause)`);
  const isLate = Math.max(askedMs, delayMs) + LAST_CALL_MS > circumstances.msLeft;
  return isLate ? giveUp(what, 'with no time left for a retry') : undefined;
}

function withFailureHere({ tally, endpoint = '' }: Circumstances): Tally {
  const tried = new Map(Object.entries(tally.tried ?? {}));
  return { ...tally, tried: Object.fromEntries(tried.set(endpoint, (tried.get(endpoint) ?? 0) + 1)) };
}

/** A refusal pauses the call's bucket, so the job keeps its place at the front. */
function retryRefused(what: string, askedMs: number, circumstances: Circumstances): Step {
  const { settings, untried = [] } = circumstances;
  const refusals = circumstances.tally.refusals + 1;
  const tooLong = refusalOfWait(what, askedMs, 0, circumstances);
  if (tooLong && untried.every(({ standby }) => standby)) return tooLong;
  if (refusals >= settings.max_refusals)
    return giveUp(what, `and the call was given up after ${refusals} refusals (max_refusals)`);
  const tally = tooLong ? withFailureHere(circumstances) : circumstances.tally;
  return { next: 'retry', tally: { ...tally, refusals }, cause: `${what}.` };
}

function retryFailed(what: string, askedMs: number, circumstances: Circumstances): Step {
  const { settings, isHeld, untried = [], random } = circumstances;
  const [tally, cause] = [withFailureHere(circumstances), `${what}.`];
  const canFailOver = untried.length > 0;
  // It goes to the back, so that the next probe is another call.
  if (isHeld) return { next: 'retry', tally, delayMs: canFailOver ? undefined : 0, cause };

  const failures = tally.failures + 1;
  const delayMs = canFailOver
    ? undefined
    : backoffMs(failures, RETRY_MS.first, RETRY_MS.max) * (0.5 + random / 2);
  if (failures >= settings.max_attempts)
    return giveUp(what, `and the call was given up after ${failures} failures (max_attempts)`);
  const tooLong = refusalOfWait(what, canFailOver ? 0 : askedMs, delayMs ?? 0, circumstances);
  return tooLong ?? { next: 'retry', tally: { ...tally, failures }, delayMs, cause };
}

function stepAfterReply(result: SendResult & { kind: 'reply' }, circumstances: Circumstances): Step {
  const { reply, refusal, retryAfterMs = 0 } = result;
  const { repeatable, isHeld, untried = [] } = circumstances;
  const [what, fault] = [whatHappened(result), faultOf(result, repeatable)];
  // Whatever the upstream advises, a call that its account turned away will do later or elsewhere.
  if (fault && fault.cause !== 'server_error') {
    const step = (isHeld || untried.length > 0) && retryFailed(what, 0, circumstances);
    return step && step.next === 'retry' ? step : { next: 'answer' };
  }
  if (headerOf(reply.headers, 'x-should-retry') === 'false') return { next: 'answer' };
  if (refusal)
    return refusal === 'rate_limit' ? retryRefused(what, retryAfterMs, circumstances) : { next: 'answer' };
  const isRetried = fault ? !fault.losesJob : TURNED_AWAY.includes(reply.status);
  return isRetried ? retryFailed(what, retryAfterMs, circumstances) : { next: 'answer' };
}

export function stepAfter(result: SendResult, circumstances: Circumstances): Step {
  const { settings, repeatable, streamed } = circumstances;
  if (result.kind === 'oversized') {
    const error = `The upstream's reply is larger than ${formatBytes(settings.max_reply)} (max_reply).`;
    return { next: 'fail', code: 'upstream_reply_too_large', error };
  }
  if (result.kind === 'reply') return stepAfterReply(result, circumstances);
  const what = whatHappened(result);
  if (streamed) return giveUp(what, 'and part had been passed on');
  if (repeatable || result.kind === 'unreachable') return retryFailed(what, 0, circumstances);
  const error = `${what}, and may have acted on the call. It was not sent again (safe_to_repeat).`;
  return { next: 'fail', code: 'outcome_unknown', error };
}
