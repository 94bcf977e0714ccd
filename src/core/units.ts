import { z } from 'zod';

const msPerUnit: Record<string, number> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
const bytesPerUnit: Record<string, number> = {
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  tb: 1e12,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
  tib: 2 ** 40,
};

/** Milliseconds in "250ms", "90s" or "1h30m". */
export function parseDuration(text: string): number | undefined {
  const part = /(\d+(?:\.\d+)?) ?(ms|min|s|m|h|d) ?/gy;
  const parts = [...text.trim().toLowerCase().matchAll(part)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join('').length !== text.trim().length)
    return undefined;
  return parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (msPerUnit[unit] ?? 0), 0);
}

function parseSize(text: string): number | undefined {
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?) ?([kmgt]i?b|b)$/.exec(text.trim().toLowerCase()) ?? [];
  return count === undefined ? undefined : Math.round(Number(count) * (bytesPerUnit[unit] ?? 0));
}

export interface Rate {
  count: number;
  windowMs: number;
}

/** Reads "50/s", "500/min" or "10/10s". */
export function parseRate(text: string): Rate | undefined {
  const [, count, window = ''] = /^(\d+(?:\.\d+)?) ?\/ ?(.+)$/.exec(text.trim()) ?? [];
  const windowMs = parseDuration(/^\d/.test(window) ? window : `1${window}`);
  return Number(count) > 0 && windowMs ? { count: Number(count), windowMs } : undefined;
}

/** A setting written as text with a unit. Zero is refused, since it would stop the service. */
function withUnit<T>(parse: (text: string) => T | undefined, expected: string) {
  return z.string({ error: `expected ${expected}` }).transform((text, context) => {
    const value = parse(text);
    if (!value) context.addIssue(`expected ${expected}, got ${JSON.stringify(text)}`);
    return value ?? z.NEVER;
  });
}

export const duration = withUnit(parseDuration, 'a duration above zero with its unit, such as "30s" or "1h"');
export const size = withUnit(parseSize, 'a size above zero with its unit, such as "32MiB" or "1GB"');
export const rate = withUnit(parseRate, 'a rate such as "50/s" or "500/min"');
export const count = z.int().min(1);

/** Names go into URLs, Redis keys and metric labels unescaped. */
export const name = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'expected a name of up to 100 letters, digits, ".", "_" and "-"');
