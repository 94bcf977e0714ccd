// After https://ai.google.dev/gemini-api/docs/rate-limits and google/rpc/error_details.proto.
// Limits: `requests` and `input`.
import { sendJson } from '../upstream.ts';
import { charge, PARTS, sendEvents } from './account.ts';
import { slidingWindow } from './meters.ts';

const detail = (type, fields) => ({ '@type': `type.googleapis.com/google.rpc.${type}`, ...fields });
const errorOf = (code, status, message, ...details) => ({ error: { code, message, status, details } });

const exhausted = (quotaId, quotaValue, seconds) =>
  errorOf(
    429,
    'RESOURCE_EXHAUSTED',
    'You exceeded your current quota, please check your plan and billing details.',
    detail('QuotaFailure', { violations: [{ quotaId, quotaValue: String(quotaValue) }] }),
    detail('RetryInfo', { retryDelay: `${seconds}s` }),
  );

export const stops = {
  daily: [429, exhausted('GenerateRequestsPerDayPerProjectPerModel', 20, 31)],
  credit: [402, errorOf(402, 'RESOURCE_EXHAUSTED', 'Your prepayment credits are depleted.')],
  key: [
    400,
    errorOf(
      400,
      'INVALID_ARGUMENT',
      'API key not valid.',
      detail('ErrorInfo', { reason: 'API_KEY_INVALID' }),
    ),
  ],
};

/** A key in the query comes first, so a placeholder there must not reach the vendor. */
export const keyOf = ({ url, headers }) =>
  new URL(url, 'http://mock').searchParams.get('key') ?? headers['x-goog-api-key'];
export const credentials = (key) => ({ 'x-goog-api-key': key });

export const request = (model, prompt, maxOutputTokens) => ({
  path: `/v1beta/models/${model}:generateContent`,
  body: { contents: [{ role: 'user', parts: [{ text: prompt }] }], generationConfig: { maxOutputTokens } },
});

const quotaIds = {
  requests: 'GenerateRequestsPerMinutePerProjectPerModel',
  input: 'GenerateContentInputTokensPerModelPerMinute',
};

export async function answer(account, call, response) {
  const [, model, verb] = /\/models\/([^:]+):(\w+)/.exec(call.url);
  const body = JSON.parse(call.body);
  const input = account.tokensIn([body.systemInstruction, body.contents]);
  if (verb === 'countTokens') return sendJson(response, 200, { totalTokens: input });

  call.model = model;
  const meters = account.metersOf(model, (limit) => slidingWindow(limit, account.minuteMs));
  const lack = charge(call, meters, { requests: 1, input });
  if (lack)
    return sendJson(response, 429, exhausted(quotaIds[lack.unit], lack.meter.limit, lack.waitMs / 1000));

  const output = await account.generate(call, body.generationConfig?.maxOutputTokens);
  const chunkOf = (text, made) => ({
    candidates: [{ content: { role: 'model', parts: [{ text }] } }],
    usageMetadata: { promptTokenCount: input, candidatesTokenCount: made, totalTokenCount: input + made },
  });
  if (verb === 'generateContent') return sendJson(response, 200, chunkOf(PARTS.join(''), output));
  const chunks = [chunkOf(PARTS[0], 1), chunkOf(PARTS[1], output)];
  if (!call.url.includes('alt=sse')) return sendJson(response, 200, chunks);
  const events = chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\r\n\r\n`);
  return sendEvents(account, response, events);
}
