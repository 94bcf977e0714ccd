// What an upstream's headers say about when, and how much, it may be called.
import { parseDuration } from '../units.ts';
import { type HeaderList, headerOf } from './headers.ts';
import type { Unit } from './pacing.ts';

/**
 * Why a call was turned away. A `rate_limit` passes by itself. A spent `quota` and bad `credentials` refuse
 * every call until someone acts or a long wait ends. A `permanent` refusal is about this call alone.
 */
export type Refusal = 'rate_limit' | 'quota' | 'credentials' | 'permanent';

export interface UpstreamQuota {
  unit: Unit;
  remaining: number;
  resetMs: number;
  /** Zero if nothing comes back before the reset. */
  refillPerMs: number;
}

const units: Unit[] = ['requests', 'tokens', 'input tokens', 'output tokens'];
/** As a delay either would be decades, so a number past them is an instant. */
const EPOCH_SECONDS_MIN = 1e9;
const EPOCH_MS_MIN = 1e12;
/** A `Date` header is cut to the second, so a smaller difference says nothing of the clocks. */
const SKEW_MS_MIN = 2000;

/** Azure sends -1 for "unknown". */
const numberIn = (text: string | undefined) =>
  text && /^\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : undefined;

/** Reads seconds, a duration with units, an epoch time, an HTTP date or an RFC 3339 instant. */
function delayIn(text: string | undefined, now: number): number | undefined {
  if (text === undefined) return undefined;
  const number = numberIn(text);
  if (number === undefined) {
    const isDate = /\d\d:\d\d:\d\d/.test(text);
    // The oldest form of HTTP date names no zone, and means GMT.
    const instant = isDate ? Date.parse(/:\d\d \d{4}$/.test(text) ? `${text} GMT` : text) : Number.NaN;
    return Number.isNaN(instant) ? parseDuration(text) : Math.max(0, instant - now);
  }
  if (number < EPOCH_SECONDS_MIN) return number * 1000;
  return Math.max(0, (number < EPOCH_MS_MIN ? number * 1000 : number) - now);
}

function upstreamsClock(headers: HeaderList, now: number): number {
  const theirs = Date.parse(headerOf(headers, 'date') ?? '');
  return Math.abs(theirs - now) > SKEW_MS_MIN ? theirs : now;
}

export function retryAfterMsOf(headers: HeaderList, now: number): number | undefined {
  return (
    numberIn(headerOf(headers, 'retry-after-ms')) ??
    delayIn(headerOf(headers, 'retry-after'), upstreamsClock(headers, now))
  );
}

interface Fields {
  unit: Unit;
  remaining?: string;
  reset?: string;
  /** Given for an allowance that refills steadily, whose reset is when it is full again. */
  limit?: string;
}

function vendorFields(headers: HeaderList): Fields[] {
  const read = (unit: Unit, nameOf: (field: string) => string, refills: boolean): Fields => ({
    unit,
    remaining: headerOf(headers, nameOf('remaining')),
    reset: headerOf(headers, nameOf('reset')),
    limit: refills ? headerOf(headers, nameOf('limit')) : undefined,
  });
  return [
    ...units.flatMap((unit) => [
      read(unit, (field) => `x-ratelimit-${field}-${unit}`, true),
      read(unit, (field) => `anthropic-ratelimit-${unit.replace(' ', '-')}-${field}`, true),
    ]),
    read('tokens', (field) => `x-ratelimit-${field}-project-tokens`, true),
    ...['ratelimit', 'x-ratelimit', 'x-rate-limit'].map((start) =>
      read('requests', (field) => `${start}-${field}`, false),
    ),
  ];
}

/** Every draft of the `RateLimit` field. Policies that count something other than requests are left out. */
function standardFields(headers: HeaderList): Fields[] {
  const items = (wanted: string) =>
    headers.filter(([name]) => name === wanted).flatMap(([, value]) => value.split(/,\s*(?=")/));
  const parameter = (item: string, names: string) =>
    new RegExp(`(?:^|[;,])\\s*(?:${names})=([\\d.]+)`).exec(item)?.[1];
  const policyOf = (item: string) => item.split(';')[0];
  const foreign = items('ratelimit-policy').filter((item) => /;\s*qu="(?!requests?")/.test(item));
  return items('ratelimit')
    .filter((item) => !foreign.map(policyOf).includes(policyOf(item)))
    .map((item) => ({
      unit: 'requests',
      remaining: parameter(item, 'r|a|remaining'),
      reset: parameter(item, 't|w|reset'),
    }));
}

/**
 * For each unit, the allowance with the least left. Malformed fields are ignored, and so is an allowance
 * with no reset, unless `assumedResetMs` gives one.
 */
export function quotasOf(
  headers: HeaderList,
  now: number,
  resetMsMax: number,
  assumedResetMs?: (unit: Unit) => number | undefined,
): UpstreamQuota[] {
  const clock = upstreamsClock(headers, now);
  const quotas = [...vendorFields(headers), ...standardFields(headers)].flatMap((fields): UpstreamQuota[] => {
    const remaining = numberIn(fields.remaining);
    const statedMs = delayIn(fields.reset, clock);
    const resetMs = statedMs ?? assumedResetMs?.(fields.unit);
    if (remaining === undefined || !resetMs) return [];
    const refillPerMs = statedMs ? Math.max(0, (numberIn(fields.limit) ?? 0) - remaining) / statedMs : 0;
    return [{ unit: fields.unit, remaining, resetMs: Math.min(resetMs, resetMsMax), refillPerMs }];
  });
  quotas.sort((a, b) => a.remaining - b.remaining || b.resetMs - a.resetMs);
  return units.flatMap((unit) => quotas.find((quota) => quota.unit === unit) ?? []);
}
