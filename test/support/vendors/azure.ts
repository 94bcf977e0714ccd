// After https://learn.microsoft.com/azure/ai-foundry/openai/how-to/quota
// Limits, for each deployment: `requests` and `tokens`.
import { sendJson } from '../upstream.ts';
import { charge, headersFor } from './account.ts';
import { fixedWindow } from './meters.ts';
import { complete, estimateOf, maxTokensOf } from './openai.ts';

export const stops = {
  key: [401, { error: { code: '401', message: 'Access denied due to invalid subscription key.' } }],
};

export const keyOf = ({ headers }) => headers['api-key'];
export const credentials = (key) => ({ 'api-key': key });

export const request = (model, prompt, maxTokens) => ({
  path: `/openai/deployments/${model}/chat/completions?api-version=2024-10-21`,
  body: { max_tokens: maxTokens, messages: [{ role: 'user', content: prompt }] },
});

export function answer(account, call, response) {
  const body = JSON.parse(call.body);
  call.model = /\/deployments\/([^/]+)/.exec(call.url)?.[1] ?? body.model;
  // A minute's requests are judged over periods of one or ten seconds.
  const meters = account.metersOf(call.model, (limit, unit) => {
    const periods = unit === 'tokens' || account.minuteMs < 60_000 ? 1 : limit >= 60 ? 60 : 6;
    return fixedWindow(Math.ceil(limit / periods), account.minuteMs / periods);
  });
  const tokens = estimateOf(body) + (maxTokensOf(body) ?? 0) * (body.best_of ?? 1);
  const lack = charge(call, meters, { requests: 1, tokens });
  // Older deployments send neither the limit nor the reset.
  const headers = headersFor(meters, (unit, meter) => ({
    [`x-ratelimit-remaining-${unit}`]: meter.left(call.at),
  }));
  if (!lack) return complete(account, call, body, response, headers);
  const error = { code: '429', message: 'Rate limit is exceeded.' };
  return sendJson(response, 429, { error }, { ...headers, 'retry-after-ms': lack.waitMs });
}
