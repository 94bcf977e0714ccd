// https://platform.claude.com/docs/en/api/rate-limits
import { costOf, maxTokensOf } from '../tokens.ts';
import { firstGuess } from './forecast.ts';
import { cachePrefixesOf } from './prompt-cache.ts';
import { isAboveLimit, NO_CREDIT, SPEND_LIMIT, TOO_LARGE, textAt, type Vendor } from './vendor.ts';

const ownQuota = /\/(count_tokens|batches|files|skills|agents|sessions|environments)(\/|$)/;
const countsCacheReads = /^claude-3-5-haiku/;

export const anthropic: Vendor = {
  hosts: /^api\.anthropic\.com$/,

  // Output counts as it is made, whatever max_tokens is, and input only where it was not cached.
  assess({ path, json, model, input }) {
    const quota = ownQuota.exec(path)?.[1];
    if (quota) return { model, quota, cost: costOf(0, 0) };
    if (!model) return { cost: costOf(input, 0) };
    const prefixes = countsCacheReads.test(model ?? '') ? undefined : cachePrefixesOf(json);
    return { model, ...firstGuess(input, maxTokensOf(json), prefixes) };
  },

  charge({ status, model = '', reserved, usage }) {
    if (status >= 400) return costOf(0, 0);
    if (!usage) return reserved;
    return costOf(usage.input + (countsCacheReads.test(model) ? usage.cacheRead : 0), usage.output);
  },

  refusalOf({ status, headers, json, message, reserved }) {
    if (status === 402 || (status === 400 && /^Your credit balance is too low/.test(message)))
      return NO_CREDIT;
    // The tier's cap is a 429 with a code, and a cap that the customer set is a 400.
    if (textAt(json, 'error', 'details', 'error_code') === 'enforced_spend_limit_reached') return SPEND_LIMIT;
    if (/^You have reached your [\w ]*API usage limits/.test(message)) return SPEND_LIMIT;
    const limit = /^anthropic-ratelimit-input-tokens-limit$/;
    return status === 429 && isAboveLimit(headers, limit, reserved['input tokens']) ? TOO_LARGE : undefined;
  },

  links: ['link', 'location'],
};
