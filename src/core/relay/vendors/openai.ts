// https://developers.openai.com/api/docs/guides/rate-limits
// https://help.openai.com/en/articles/6614457-troubleshooting-api-usage-and-spend-limits
import { parseDuration } from '../../units.ts';
import { amount, costOf, maxTokensOf, outputAllowed } from '../tokens.ts';
import {
  isAboveLimit,
  NO_CREDIT,
  rateLimited,
  SPEND_LIMIT,
  TOO_LARGE,
  textAt,
  type Vendor,
} from './vendor.ts';

/** These run no model while the caller waits, so a model's limits do not count them. */
export const runsNoModel =
  /\/(files|uploads|batches|vector_stores|fine_tuning|evals|conversations|assistants|input_tokens)(\/|$)/;

export const openai: Vendor = {
  hosts: /(^|\.)api\.openai\.com$/,

  // The larger of max_tokens and an estimate from the prompt's characters is charged on arrival.
  assess({ path, json, model, input }) {
    if (runsNoModel.test(path)) return { model, quota: 'storage', cost: costOf(0, 0) };
    const answers = amount(json.n) || 1;
    const tokens = Math.max(input, (maxTokensOf(json) ?? 0) * answers);
    return { model, cost: { ...costOf(input, outputAllowed(json) * answers), tokens } };
  },

  // Nothing is refunded. A prompt can be longer than its request shows, through files and stored responses.
  charge({ reserved, usage }) {
    if (!usage) return reserved;
    return { ...costOf(usage.input, usage.output), tokens: Math.max(reserved.tokens, usage.input) };
  },

  refusalOf({ status, headers, json, message, reserved }) {
    if (status !== 429) return undefined;
    const names = [textAt(json, 'error', 'code'), textAt(json, 'error', 'type')].join(' ');
    if (/_(spend|usage)_limit_exceeded/.test(names)) return SPEND_LIMIT;
    if (/insufficient_quota|credit_balance_exhausted|billing_not_active/.test(names)) return NO_CREDIT;
    // It has the same code as a passing limit.
    if (/^Request too large/i.test(message)) return TOO_LARGE;
    if (isAboveLimit(headers, /^x-ratelimit-limit-(project-)?tokens$/, reserved.tokens)) return TOO_LARGE;
    return rateLimited(parseDuration(/try again in ([\d.hms]*[hms])\b/i.exec(message)?.[1] ?? ''));
  },

  links: ['link', 'location'],
};
