// A loopback stand-in for someone else's rate-limited API.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { onCleanUp } from './processes.ts';

const amountOf = (call, { unit }) => (unit === 'tokens' ? call.tokens : 1);

/** What the calls that arrived in the window up to `at` add up to. */
function usedAt(calls, limit, at) {
  const inWindow = calls.filter((call) => call.at > at - limit.windowMs && call.at <= at);
  return inWindow.reduce((sum, call) => sum + amountOf(call, limit), 0);
}

/** The most that any sliding window held. */
export const peakOf = (calls, limit) => Math.max(0, ...calls.map(({ at }) => usedAt(calls, limit, at)));

/** The least time in which whole windows' worth of calls could have been let in, as a percentage of the time taken. */
export function quotaUsed(calls, limit) {
  let sum = 0;
  const steps = calls
    .filter(({ refused }) => !refused)
    .map((call) => {
      const before = sum;
      sum += amountOf(call, limit);
      return { at: call.at, windows: Math.floor(before / limit.count) };
    });
  const { windows } = steps.at(-1);
  return (100 * windows * limit.windowMs) / (steps.find((step) => step.windows === windows).at - steps[0].at);
}

/** The seconds that a call must be told to wait, if any window has no room for it. */
export function refusalAt(accepted, limits, call) {
  const full = limits.find((limit) => usedAt(accepted, limit, call.at) + amountOf(call, limit) > limit.count);
  if (!full) return undefined;
  const oldest = accepted.find(({ at }) => at > call.at - full.windowMs) ?? call;
  return Math.ceil((oldest.at + full.windowMs - call.at) / 1000);
}

export function sendJson(response, status, body, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

export const eventOf = (data) => `data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`;

/** OpenAI's chat completion, streamed if asked. Its usage is the call's `tokens`. */
export function answerChat(call, response) {
  const usage = { prompt_tokens: call.tokens, completion_tokens: 0, total_tokens: call.tokens };
  if (!call.body.includes('"stream":true')) {
    const choices = [
      { index: 0, message: { role: 'assistant', content: 'Hello there' }, finish_reason: 'stop' },
    ];
    return sendJson(response, 200, { object: 'chat.completion', choices, usage });
  }
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const content of ['Hello', ' there'])
    response.write(eventOf({ choices: [{ index: 0, delta: { content } }] }));
  response.end(eventOf({ choices: [], usage }) + eventOf('[DONE]'));
}

/**
 * `limits` are strict sliding windows, `{count, windowMs, unit?}`; a call past one gets a 429, with a
 * `Retry-After` in whole seconds unless `retryAfter` is false. A call's tokens are its `x-tokens` header.
 * `jitterMs` delays each call's arrival at random, and `latencyMs` its reply. `answer(call, response)`
 * replies to the calls that are let in, and can be replaced at any time.
 */
export async function startUpstream({
  limits = [],
  retryAfter = true,
  jitterMs = 0,
  latencyMs = 0,
  answer = answerChat,
  port = 0,
} = {}) {
  const upstream = {
    url: '',
    answer,
    /** Each is `{at, method, url, headers, body, tokens, refused, closed}`, in order of arrival. */
    calls: [],
    accepted: [],
    mostAtOnce: 0,
    async close() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  let atOnce = 0;

  async function serve(request, response) {
    const closed = new Promise((resolve) => response.on('close', resolve));
    if (jitterMs) await delay(Math.random() * jitterMs);
    const { method, url, headers } = request;
    const call = {
      at: performance.now(),
      method,
      url,
      headers,
      tokens: Number(headers['x-tokens'] ?? 0),
      closed,
    };
    const seconds = refusalAt(upstream.accepted, limits, call);
    call.refused = seconds !== undefined;
    upstream.calls.push(call);
    if (call.refused) {
      const wait = { 'retry-after': seconds };
      return sendJson(response, 429, { error: { message: 'Slow down.' } }, retryAfter ? wait : {});
    }
    upstream.accepted.push(call);
    upstream.mostAtOnce = Math.max(upstream.mostAtOnce, ++atOnce);
    closed.then(() => atOnce--);
    call.body = await buffer(request).catch(() => null);
    if (latencyMs) await delay(latencyMs);
    if (call.body) await upstream.answer(call, response);
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, serve);
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  upstream.url = `http://127.0.0.1:${server.address().port}`;
  onCleanUp(upstream.close);
  return upstream;
}
