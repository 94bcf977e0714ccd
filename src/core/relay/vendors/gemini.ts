// https://ai.google.dev/gemini-api/docs/rate-limits
// https://github.com/googleapis/googleapis/blob/master/google/rpc/error_details.proto
import { type Json, memberOf } from '../../json.ts';
import { parseDuration } from '../../units.ts';
import { amount, costOf, maxTokensOf } from '../tokens.ts';
import { firstGuess } from './forecast.ts';
import {
  BAD_CREDENTIALS,
  NO_CREDIT,
  rateLimited,
  refused,
  TOO_LARGE,
  textAt,
  type Vendor,
} from './vendor.ts';

const ownQuota = /(?::|\/)(countTokens|batchGenerateContent|asyncBatchEmbedContent|batches|files)(\/|$)/;

const listAt = (value: Json | undefined, key: string): Json[] => [memberOf(value, key) ?? []].flat();

export const gemini: Vendor = {
  hosts: /^(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com$/,

  // Tokens count as they are used, whatever maxOutputTokens is.
  assess({ path, json, model: inBody, input }) {
    const model = /\/([^/:]+):\w+$/.exec(path)?.[1] ?? inBody?.replace(/^models\//, '');
    const quota = ownQuota.exec(path)?.[1];
    if (quota) return { model, quota, cost: costOf(0, 0) };
    if (!model) return { cost: costOf(input, 0) };
    const config = json.generationConfig ?? json.generation_config;
    const outputMax = amount(memberOf(config, 'maxOutputTokens') ?? memberOf(config, 'max_output_tokens'));
    return { model, ...firstGuess(input, /embed/i.test(path) ? 0 : (outputMax ?? maxTokensOf(json))) };
  },

  charge({ status, reserved, usage }) {
    if (status >= 400) return costOf(reserved['input tokens'], 0);
    return usage ? costOf(usage.input, usage.output) : reserved;
  },

  // It sends no headers about limits. All is in the error's details.
  refusalOf({ status, json, message, reserved }) {
    const error = memberOf(json, 'error');
    const details = listAt(error, 'details');
    if (status === 402) return NO_CREDIT;
    if (details.some((detail) => /^API_KEY_/.test(textAt(detail, 'reason')))) return BAD_CREDENTIALS;
    if (status !== 429) return undefined;

    const waitMs = parseDuration(details.map((detail) => textAt(detail, 'retryDelay')).find(Boolean) ?? '');
    const violations = details.flatMap((detail) => listAt(detail, 'violations'));
    const isTooLarge = (violation: Json) =>
      /InputTokens/.test(textAt(violation, 'quotaId')) &&
      reserved['input tokens'] > (Number(memberOf(violation, 'quotaValue')) || Infinity);
    const isDaily = (violation: Json) => /PerDay/.test(textAt(violation, 'quotaId'));
    if (violations.some(isTooLarge)) return TOO_LARGE;
    if (/\blimit: 0\b/.test(message)) return refused('quota', 'the account has no quota for the model');
    if (violations.some(isDaily) || textAt(error, 'code') === 'quota_exceeded')
      return refused('quota', 'its daily quota is spent', waitMs);
    return rateLimited(waitMs);
  },

  links: ['link', 'location'],
};
