// After https://platform.claude.com/docs/en/api/rate-limits
// Limits: `requests`, `input` and `output`.
import { sendJson } from '../upstream.ts';
import { charge, headersFor, PARTS, sendEvents, textOf } from './account.ts';
import { tokenBucket } from './meters.ts';

const errorOf = (type, message, more?) => ({ type: 'error', error: { type, message, ...more } });

export const stops = {
  spend: [
    429,
    errorOf('rate_limit_error', 'Your organization has crossed its monthly API usage threshold.', {
      details: { error_code: 'enforced_spend_limit_reached' },
    }),
  ],
  ownSpend: [400, errorOf('invalid_request_error', 'You have reached your specified API usage limits.')],
  credit: [402, errorOf('billing_error', 'There is an issue with your billing.')],
  key: [401, errorOf('authentication_error', 'invalid x-api-key')],
};

export const keyOf = ({ headers }) => headers['x-api-key'];
export const credentials = (key) => ({ 'x-api-key': key });

export const request = (model, prompt, maxTokens = 1024) => ({
  path: '/v1/messages',
  body: { model, max_tokens: maxTokens, messages: [{ role: 'user', content: prompt }] },
});

/** The prompt up to its last breakpoint, and after it. */
function split({ system = [], messages }) {
  const blocks = [system, ...messages.map(({ content }) => content)].flat();
  const end = blocks.findLastIndex((block) => block.cache_control) + 1;
  return [textOf(blocks.slice(0, end)), textOf(blocks.slice(end))];
}

function eventsOf(message) {
  const { usage, content: _, ...start } = message;
  return [
    { type: 'message_start', message: { ...start, content: [], usage: { ...usage, output_tokens: 1 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
    ...PARTS.map((text) => ({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } })),
    { type: 'content_block_stop', index: 0 },
    {
      type: 'message_delta',
      delta: { stop_reason: 'end_turn' },
      usage: { output_tokens: usage.output_tokens },
    },
    { type: 'message_stop' },
  ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
}

function headersAt(meters, at) {
  return headersFor(meters, (unit, meter) => {
    const [name, step] = unit === 'requests' ? [unit, 1] : [`${unit}-tokens`, 1000];
    const fullAt = Date.now() + meter.msUntil(meter.limit, at);
    return {
      [`anthropic-ratelimit-${name}-limit`]: meter.limit,
      [`anthropic-ratelimit-${name}-remaining`]: Math.max(
        0,
        Math.round(Math.floor(meter.left(at)) / step) * step,
      ),
      [`anthropic-ratelimit-${name}-reset`]: new Date(fullAt).toISOString(),
    };
  });
}

export async function answer(account, call, response) {
  // Counting and batches have limits of their own, apart from a model's.
  if (call.url.includes('/batches'))
    return sendJson(response, 200, { id: 'msgbatch_1', type: 'message_batch' });
  const body = JSON.parse(call.body);
  const [start, rest] = split(body);
  if (call.url.includes('/count_tokens'))
    return sendJson(response, 200, { input_tokens: account.tokensIn(start + rest) });

  call.model = body.model;
  account.cached ??= new Set();
  const isCached = account.cached.has(start);
  const usage = {
    input_tokens: account.tokensIn(rest),
    cache_creation_input_tokens: isCached ? 0 : account.tokensIn(start),
    cache_read_input_tokens: isCached ? account.tokensIn(start) : 0,
  };
  const meters = account.metersOf(body.model, (limit) => tokenBucket(limit, account.minuteMs));
  const cost = { requests: 1, input: usage.input_tokens + usage.cache_creation_input_tokens, output: 0 };
  const lack = charge(call, meters, cost, { ...cost, output: 1 });
  if (lack) {
    const error = errorOf('rate_limit_error', `This request would exceed your rate limit of ${lack.unit}.`);
    const wait = { 'retry-after': Math.ceil(lack.waitMs / 1000) };
    return sendJson(response, 429, error, { ...headersAt(meters, call.at), ...wait });
  }

  call.charged.output = await account.generate(call, body.max_tokens);
  meters.output?.take(call.charged.output, performance.now());
  account.cached.add(start);
  const message = {
    ...{ id: 'msg_1', type: 'message', role: 'assistant', model: body.model, stop_reason: 'end_turn' },
    content: [{ type: 'text', text: PARTS.join('') }],
    usage: { ...usage, output_tokens: call.charged.output },
  };
  const headers = headersAt(meters, performance.now());
  if (body.stream) return sendEvents(account, response, eventsOf(message), headers);
  return sendJson(response, 200, message, headers);
}
