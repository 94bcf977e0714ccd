// https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api
import { memberOf } from '../../json.ts';
import { headerOf } from '../headers.ts';
import { quotasOf } from '../hints.ts';
import { costOf } from '../tokens.ts';
import { rateLimited, textAt, type Vendor } from './vendor.ts';

/** What GitHub asks for after a secondary limit that names no time. */
const SECONDARY_WAIT_MS = 60_000;

function resourceOf(path: string): string | undefined {
  const [, name, isCode] = /^(?:\/api(?:\/v3)?)?\/(search|graphql)(\/code)?(?:\/|$)/.exec(path) ?? [];
  return isCode ? 'code_search' : name;
}

export const github: Vendor = {
  hosts: /^((api|uploads)\.github\.com|api\.[\w-]+\.ghe\.com)$/,

  assess: ({ path }) => ({ quota: resourceOf(path), cost: costOf(0, 0) }),

  // A conditional request that finds no change is free.
  charge: ({ status, reserved }) => ({ ...reserved, requests: status === 304 ? 0 : 1 }),

  // A limit is a 403 as often as a 429, and on GraphQL a 200.
  refusalOf({ status, headers, json, message, now }) {
    const errors = [memberOf(json, 'errors')].flat();
    const isStated = status === 429 || errors.some((error) => /^RATE_LIMIT/.test(textAt(error, 'type')));
    if (!isStated && status !== 403) return undefined;
    const [primary] = quotasOf(headers, now, Infinity);
    if (primary?.remaining === 0) return rateLimited(primary.resetMs);
    // The reset has passed already.
    if (headerOf(headers, 'x-ratelimit-remaining') === '0') return rateLimited();
    const isSecondary = isStated || headerOf(headers, 'retry-after') || /rate limit/i.test(message);
    return isSecondary ? rateLimited(SECONDARY_WAIT_MS) : undefined;
  },

  links: ['link', 'location'],
};
