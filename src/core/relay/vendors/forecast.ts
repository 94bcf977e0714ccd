// What to reserve where a vendor counts only what a call turns out to use. Like calls so far are the best guide.
import type { Assessment, CachePrefix } from '../message.ts';
import type { Cost, Limit } from '../pacing.ts';
import { costOf } from '../tokens.ts';
import type { Usage } from '../usage.ts';

/** A short answer, so that the first calls run together. */
const FIRST_OUTPUT = 128;
/** The shortest life of Anthropic's cache. Each use renews it. */
const CACHED_MS = 300_000;
/** Callers choose the keys of both maps, so the least recent go past this. */
const ENTRIES_MAX = 4096;
const NEWEST_WEIGHT = 1 / 4;
/** Tokenizers differ by less. A call that is further off had a file that the next may not have. */
const DENSITY = { least: 0.5, most: 2 };

export function firstGuess(input: number, outputMax?: number, prefixes?: CachePrefix[]): Assessment {
  return {
    cost: costOf(input, Math.min(FIRST_OUTPUT, outputMax ?? Infinity)),
    guess: { outputMax, prefixes },
  };
}

/** What no wait could make room for, if it is above a limit. */
export function leastCostOf({ cost, guess }: Assessment): Cost {
  return guess ? costOf(Math.max(1, cost['input tokens'] - (guess.prefixes?.at(-1)?.tokens ?? 0)), 1) : cost;
}

function remember<K, V>(map: Map<K, V>, key: K, value: V): void {
  map.delete(key);
  map.set(key, value);
  const [oldest] = map.keys();
  if (map.size > ENTRIES_MAX && oldest !== undefined) map.delete(oldest);
}

/** One program's calls usually share both. */
const kindOf = ({ model, guess }: Assessment) => `${guess?.outputMax} ${model}`;

export class CostForecast {
  /** `density` is true tokens for each estimated one. */
  readonly #means = new Map<string, { output: number; density: number }>();
  readonly #cachedUntil = new Map<number, number>();

  /** It fits within every one of `limits` that the call's least cost does. */
  costOf(call: Assessment, limits: readonly Limit[], now: number): Cost {
    const { cost, guess } = call;
    if (!guess) return cost;
    const { output = cost['output tokens'], density = 1 } = this.#means.get(kindOf(call)) ?? {};
    const cached = guess.prefixes?.findLast(({ hash }) => (this.#cachedUntil.get(hash) ?? 0) > now);
    const uncached = cost['input tokens'] - (cached?.tokens ?? 0);
    // A prompt above a limit can only pass if it is cached.
    const fits = limits.every(({ unit, count }) => costOf(uncached, 0)[unit] <= count);
    const input = fits ? uncached : leastCostOf(call)['input tokens'];
    const likely = costOf(Math.max(1, Math.round(input * density)), Math.max(1, Math.round(output)));
    for (const { unit, count } of limits) likely[unit] = Math.min(likely[unit], count);
    return likely;
  }

  learn(call: Assessment, usage: Usage, now: number): void {
    const { cost, guess } = call;
    if (!guess) return;
    const seen = (usage.input + usage.cacheRead) / Math.max(1, cost['input tokens']);
    const newest = { output: usage.output, density: Math.min(DENSITY.most, Math.max(DENSITY.least, seen)) };
    const mean = this.#means.get(kindOf(call)) ?? newest;
    remember(this.#means, kindOf(call), {
      output: mean.output + (newest.output - mean.output) * NEWEST_WEIGHT,
      density: mean.density + (newest.density - mean.density) * NEWEST_WEIGHT,
    });
    // A prompt that is too short is not cached, whatever it asks.
    if (usage.cacheRead + usage.cacheWritten === 0) return;
    for (const { hash, isBreakpoint } of guess.prefixes ?? []) {
      if (isBreakpoint) remember(this.#cachedUntil, hash, now + CACHED_MS);
    }
  }
}
