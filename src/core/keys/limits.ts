// A key's limits on requests and tokens. The Lua in src/queue/scripts/keys applies them.
import type { ModelEntry } from '../catalogue.ts';
import { SluiceError } from '../errors.ts';
import type { TokenEstimate } from '../job.ts';
import { type Limit, parseLimits } from '../relay/pacing.ts';
import { formatDuration } from '../text.ts';

export interface KeyLimit extends Limit {
  /** Names what is counted, so that a reload which changes only the count forgets nothing. */
  meter: string;
  /** A budget refuses once it is spent, and returns whole at the end of its period. Any other limit delays. */
  isBudget: boolean;
}

export interface SpentBudget {
  refused: 'budget';
  text: string;
  used: number;
  needed: number;
  returnsAt: number;
  now: number;
}

/** Nobody wants a call held for the rest of the hour. */
const SMOOTHED_WINDOW_MS_MAX = 60_000;

/** For `estimateTexts`. */
const BYTES_PER_TOKEN = 4;
const TOKENS_PER_TEXT_MAX = 512;
const UNCOUNTED_TASKS = ['tensor', 'image-classification', 'custom'];

/** Of two limits on the same unit and window, only the lower matters. */
export function keyLimitsOf(texts: readonly string[]): KeyLimit[] {
  const limits = parseLimits(texts).map((limit) => ({
    ...limit,
    meter: `${limit.unit}/${limit.windowMs}`,
    isBudget: limit.windowMs > SMOOTHED_WINDOW_MS_MAX,
  }));
  const lowestFirst = limits.toSorted((a, b) => a.count - b.count);
  return limits.filter((limit) => limit === lowestFirst.find(({ meter }) => meter === limit.meter));
}

/** Periods are counted from the epoch, so a day's ends at midnight UTC. */
export const periodEndOf = ({ windowMs }: KeyLimit, nowMs: number): number =>
  Math.ceil((Math.floor(nowMs / windowMs) + 1) * windowMs);

/** A first guess, for a local model. Only a text task counts tokens, and it cuts a long text short. */
export function estimateTexts(
  { task, countsTokens }: ModelEntry,
  bytes: number,
  rows: number,
): TokenEstimate | undefined {
  if (!task || (UNCOUNTED_TASKS.includes(task) && !countsTokens)) return undefined;
  return { input: Math.min(Math.ceil(bytes / BYTES_PER_TOKEN), rows * TOKENS_PER_TEXT_MAX), output: 0 };
}

/** Throws for a call that no amount of waiting would make room for. */
export function refuseOversize({ input, output }: TokenEstimate, limits: KeyLimit[], owner: string): void {
  const amounts = { requests: 1, tokens: input + output, 'input tokens': input, 'output tokens': output };
  const limit = limits.find(({ unit, count }) => amounts[unit] > count);
  if (!limit) return;
  throw new SluiceError(
    'cost_exceeds_limit',
    `This call would reserve ${amounts[limit.unit]} ${limit.unit}, more than this key's whole limit of "${limit.text}". ` +
      `Shorten it${output > 1 ? ', or lower its max_tokens' : ''}.`,
    { bound: `keys.${owner}.limits` },
  );
}

export function budgetError({ text, used, needed, returnsAt, now }: SpentBudget, owner: string): SluiceError {
  const time = new Date(returnsAt).toISOString().replace('.000', '');
  return new SluiceError(
    'rate_limited',
    `This key's budget of "${text}" is spent: ${used} are used or reserved, and this call needs ${needed}. ` +
      `It returns at ${time}, in ${formatDuration(returnsAt - now)}.`,
    { bound: `keys.${owner}.limits`, retryAfterMs: returnsAt - now },
  );
}
