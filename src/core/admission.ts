// What a caller is told when a job is refused. The decision itself is atomic, in queue/jobs/admit.lua.
import { SluiceError } from './errors.ts';
import { budgetError, type SpentBudget } from './keys/limits.ts';
import { formatBytes, formatDuration } from './text.ts';

export interface Fullness {
  refused: 'queue' | 'key' | 'maxmemory';
  limit: number;
  /** What the job needed. */
  bytes: number;
  queued: number;
  holders: number;
  jobMs?: number;
  nextExpiryMs?: number;
  /** There is room, but it is kept for other models and upstreams. */
  isRestKept?: true;
}

/** `text` is the key's limit that would delay the job, where its rate is not the cause. */
export type Refusal =
  Fullness | SpentBudget | { refused: 'max_delay'; limit: number; delayMs: number; text?: string };

/** OpenAI's clients ignore a longer hint. */
const RETRY_AFTER_MS = { min: 1000, max: 60_000, unmeasured: 10_000 };

/** Time for a tenth of the backlog to drain, or if results hold the memory, for the next to expire. */
export function roomExpectedInMs({ queued, holders, jobMs, nextExpiryMs }: Fullness): number {
  const drainMs = jobMs === undefined ? undefined : (queued * jobMs) / 10 / Math.max(1, holders);
  const expectedMs = (queued > 0 ? drainMs : holders > 0 ? 0 : nextExpiryMs) ?? RETRY_AFTER_MS.unmeasured;
  return Math.min(RETRY_AFTER_MS.max, Math.max(RETRY_AFTER_MS.min, expectedMs));
}

export function refusalError(refusal: Refusal, owner: string): SluiceError {
  if (refusal.refused === 'budget') return budgetError(refusal, owner);
  if (refusal.refused === 'max_delay') {
    const bound = `keys.${owner}.max_delay`;
    const { delayMs, limit, text } = refusal;
    return new SluiceError(
      'rate_limited',
      `At this key's ${text ? `limit of "${text}"` : 'rate'} the job would start in ${formatDuration(delayMs)}, and it may wait ${formatDuration(limit)} (${bound}, or the caller's own wait).`,
      { bound, retryAfterMs: delayMs - limit },
    );
  }
  const bound = { queue: 'queue.max_bytes', key: `keys.${owner}.max_bytes`, maxmemory: 'maxmemory' }[
    refusal.refused
  ];
  const allows = `${refusal.refused === 'maxmemory' ? "Redis's maxmemory" : bound} allows ${formatBytes(refusal.limit)}`;
  // What Redis has free can grow again; a setting cannot.
  if (refusal.bytes > refusal.limit && refusal.refused !== 'maxmemory') {
    return new SluiceError(
      'body_too_large',
      `The job needs ${formatBytes(refusal.bytes)} with its result, and ${allows}.`,
      { bound },
    );
  }
  const kept = refusal.isRestKept ? ', and the last tenth is kept for other models and upstreams' : '';
  return new SluiceError('queue_full', `The queue is full: ${allows}${kept}.`, {
    bound,
    retryAfterMs: roomExpectedInMs(refusal),
  });
}
