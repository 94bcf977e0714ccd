// After https://developers.openai.com/api/docs/guides/rate-limits and OpenAI's help page on spend limits.
// Limits: `requests` and `tokens`.
import { eventOf, sendJson } from '../upstream.ts';
import { charge, headersFor, PARTS, sendEvents, textOf } from './account.ts';
import { tokenBucket } from './meters.ts';

const errorOf = (message, type, code) => ({ error: { message, type, param: null, code } });

export const stops = {
  credit: [
    429,
    errorOf('You exceeded your current quota.', 'insufficient_quota', 'credit_balance_exhausted'),
  ],
  spend: [429, errorOf('Spend limit reached.', 'insufficient_quota', 'project_spend_limit_exceeded')],
  key: [401, errorOf('Incorrect API key provided.', 'invalid_request_error', 'invalid_api_key')],
};

export const keyOf = ({ headers }) => /^Bearer (.+)/.exec(headers.authorization ?? '')?.[1];
export const credentials = (key) => ({ authorization: `Bearer ${key}` });

export const request = (model, prompt, maxTokens) => ({
  path: '/v1/chat/completions',
  body: { model, max_tokens: maxTokens, messages: [{ role: 'user', content: prompt }] },
});

export const maxTokensOf = (body) => body.max_completion_tokens ?? body.max_tokens;
/** The limiter does not tokenize. */
export const estimateOf = (body) => Math.ceil(textOf(body.messages ?? body.input).length / 4);

export async function complete(account, call, body, response, headers) {
  const [input, output] = [account.tokensIn(body.messages), await account.generate(call, maxTokensOf(body))];
  const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
  const about = { id: 'chatcmpl-1', created: 1, model: call.model };
  if (!body.stream) {
    const message = { role: 'assistant', content: PARTS.join('') };
    const choices = [{ index: 0, message, finish_reason: 'stop' }];
    return sendJson(response, 200, { ...about, object: 'chat.completion', choices, usage }, headers);
  }
  const chunks = [
    ...PARTS.map((content) => ({ choices: [{ index: 0, delta: { content } }], usage: null })),
    ...(body.stream_options?.include_usage ? [{ choices: [], usage }] : []),
  ].map((chunk) => ({ ...about, object: 'chat.completion.chunk', ...chunk }));
  return sendEvents(account, response, [...chunks, '[DONE]'].map(eventOf), headers);
}

export function answer(account, call, response) {
  const body = JSON.parse(call.body);
  call.model = body.model;
  const meters = account.metersOf(body.model, (limit) => tokenBucket(limit, account.minuteMs));
  const cost = { requests: 1, tokens: Math.max(maxTokensOf(body) ?? 0, estimateOf(body)) };
  const lack = charge(call, meters, cost);
  // "Unsuccessful requests contribute to your per-minute limit."
  if (lack) meters.requests?.take(1, call.at);
  const headers = headersFor(meters, (unit, meter) => ({
    [`x-ratelimit-limit-${unit}`]: meter.limit,
    [`x-ratelimit-remaining-${unit}`]: Math.max(0, Math.floor(meter.left(call.at))),
    [`x-ratelimit-reset-${unit}`]: `${Math.ceil(meter.msUntil(meter.limit, call.at))}ms`,
  }));
  if (!lack) return complete(account, call, body, response, headers);

  const { unit, meter, waitMs } = lack;
  const which = `for ${body.model} in organization org-1 on ${unit} per min: Limit ${meter.limit}, Requested ${cost[unit]}.`;
  const message =
    cost[unit] > meter.limit
      ? `Request too large ${which} The input or output tokens must be reduced in order to run successfully.`
      : `Rate limit reached ${which} Please try again in ${waitMs / 1000}s.`;
  return sendJson(response, 429, errorOf(message, unit, 'rate_limit_exceeded'), headers);
}
