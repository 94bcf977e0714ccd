// An upstream's limits, and how each is kept. The Lua in src/queue/relay applies them.

import { parseRate, type Rate } from '../units.ts';

export type Unit = 'requests' | 'tokens' | 'input tokens' | 'output tokens';
export type Cost = Record<Unit, number>;

export interface Limit extends Rate {
  /** As configured. */
  text: string;
  unit: Unit;
}

export interface PacedLimit extends Limit {
  /** A call counts for this much longer than the window, in case it was slower to arrive than a later one. */
  marginMs: number;
  /** How far ahead of an even pace calls may run. Unset for a limit that is only a budget. */
  slackMs?: number;
  /** The most time that one call takes up in that pace. Only the window holds a larger call to its full cost. */
  stepMsMax?: number;
  /** How far ahead calls may run with their own step counted. On tokens, that lets a small call by after a large one. */
  leadMs?: number;
}

/** Spreading a daily quota evenly would make a lone caller wait for nothing. */
const EVEN_WINDOW_MS_MAX = 60_000;
/** Vendors often enforce a minute's requests second by second. */
const REQUEST_SLACK_MS_MAX = 500;

/** Reads "20/s", "10 requests/10s", "200000 tokens/min" or "8000 output tokens/min". */
export function parseLimit(text: string): Limit | undefined {
  const [, count, unit = 'requests', window] =
    /^([\d.]+) ?(requests|(?:input |output )?tokens)? ?\/(.+)$/.exec(text.trim()) ?? [];
  const rate = parseRate(`${count}/${window}`);
  if (!rate) return undefined;
  // Half a call a second is one call in two seconds.
  const whole = Math.max(1, Math.floor(rate.count));
  return { text, unit: unit as Unit, count: whole, windowMs: rate.windowMs * (whole / rate.count) };
}

export const parseLimits = (texts: readonly string[]): Limit[] =>
  texts.flatMap((text) => parseLimit(text) ?? []);

/** Each unit's shortest window sets an even pace. Every window is also a budget that is never overdrawn. */
export function paceLimits(limits: readonly Limit[], marginMs?: number): PacedLimit[] {
  const sorted = [...limits].sort((a, b) => a.windowMs - b.windowMs || a.count - b.count);
  const binding = sorted.filter(
    (limit) =>
      limit === sorted.find(({ unit, windowMs }) => unit === limit.unit && windowMs === limit.windowMs),
  );
  return binding.map((limit) => {
    const { unit, count, windowMs } = limit;
    const isEven = windowMs <= EVEN_WINDOW_MS_MAX && limit === binding.find((other) => other.unit === unit);
    const slackMs = Math.min(windowMs / 10, unit === 'requests' ? REQUEST_SLACK_MS_MAX : Infinity);
    const stepMsMax = unit === 'requests' ? windowMs / count : slackMs / 2;
    const leadMs = unit === 'requests' ? slackMs + stepMsMax : slackMs;
    return {
      ...limit,
      marginMs: marginMs ?? Math.min(1000, Math.max(30, windowMs * 0.04)),
      ...(isEven && { slackMs, stepMsMax, leadMs }),
    };
  });
}
