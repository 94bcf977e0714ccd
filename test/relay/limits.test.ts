// Limits, learning and retries, through two gateways and three relay workers. Each test has an upstream of its own.
import { setTimeout as delay } from 'node:timers/promises';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { range } from '../support/loops.ts';
import { freePort, until } from '../support/processes.ts';
import { eventOf, peakOf, sendJson } from '../support/upstream.ts';
import { dropping, inTurn, later, mocksFor, replying, startFleet, statusOf } from './support.ts';

const perSecond = (count, unit?) => ({ count, windowMs: 1000, unit });
const longWindow = { count: 8, windowMs: 4000 };
const roomy = { limits: ['1000/s'] };
let mocks, gateways, gateway;

beforeAll(async () => {
  const started = await mocksFor({
    strict: { limits: ['20/s'], mock: { limits: [perSecond(20)], jitterMs: 20 } },
    windows: { limits: ['3/s', '8/4s'], mock: { limits: [perSecond(3), longWindow] } },
    tokens: { limits: ['1000 tokens/s'], mock: { limits: [perSecond(1000, 'tokens')] } },
    budget: { limits: ['1000 tokens/h'] },
    narrow: { ...roomy, concurrency: 3 },
    ordered: { ...roomy, concurrency: 1 },
    unknown: { mock: { limits: [perSecond(10)], retryAfter: false } },
    told: roomy,
    paused: { ...roomy, max_attempts: 1 },
    stubborn: { ...roomy, max_refusals: 3, max_pause: '1h' },
    flaky: { ...roomy, max_attempts: 2 },
    gone: { ...roomy, max_attempts: 2, mock: { port: await freePort() } },
    careful: roomy,
    slow: { ...roomy, timeout: '300ms' },
    bold: { ...roomy, safe_to_repeat: true },
    dead: { ...roomy, concurrency: 1, max_attempts: 20 },
  });
  mocks = started.mocks;
  ({ gateways } = await startFleet(started.upstreams));
  [gateway] = gateways;
});

const burst = (name, count, headersOf = (_index) => ({})) =>
  Promise.all(
    range(count).map((n) => gateways[n % 2].post(`/relay/${name}/route${n % 2}`, {}, headersOf(n))),
  );
const statusesOf = (replies) => [...new Set(replies.map(({ status }) => status))];
const queue = async (name, path = '', headers = {}) =>
  (await gateway.post(`/relay/${name}${path}`, {}, { ...later, ...headers })).body.id;

vi.setConfig({ maxConcurrency: 20 });

describe.concurrent('an upstream', () => {
  test('never sees more than its window, across an edge, after idling, or with retries', async () => {
    mocks.strict.answer = inTurn(replying(503), replying(503), replying(200));
    const replies = await burst('strict', 15);
    await delay(800);
    replies.push(...(await burst('strict', 40)));
    expect(statusesOf(replies)).toEqual([200]);
    expect(mocks.strict.calls).toHaveLength(57);
    expect(peakOf(mocks.strict.calls, perSecond(20))).toBeLessThanOrEqual(20);
  });

  test('has two windows kept at once', async () => {
    expect(statusesOf(await burst('windows', 10))).toEqual([200]);
    expect(mocks.windows.calls.map(({ refused }) => refused)).toEqual(Array(10).fill(false));
  });

  test('has uneven token costs reserved before they are sent', async () => {
    const costs = [...Array(10).fill(200), 1000, 1, 30];
    const headersOf = (n) => ({ 'sluice-tokens': costs[n], 'x-tokens': costs[n] });
    expect(statusesOf(await burst('tokens', costs.length, headersOf))).toEqual([200]);
    expect(mocks.tokens.calls.map(({ refused }) => refused)).toEqual(costs.map(() => false));
  });

  test('has reservations corrected from usage, streamed or not', async () => {
    const usedAfter = async (answer, max_tokens = 600) => {
      mocks.budget.answer = answer;
      expect((await gateway.post('/relay/budget', { max_tokens })).status).toBe(200);
      return (await statusOf(gateway, 'budget')).use[0].used;
    };
    const events = [
      { message: { usage: { input_tokens: 20, output_tokens: 1 } } },
      { usage: { output_tokens: 30 } },
    ];
    const usage = (total_tokens) => (_, response) => sendJson(response, 200, { usage: { total_tokens } });
    expect(await usedAfter(usage(10))).toBe(10);
    expect(
      await usedAfter(replying(200, events.map(eventOf).join(''), { 'content-type': 'text/event-stream' })),
    ).toBe(60);
    expect(await usedAfter(usage(900))).toBe(960);
    const { body } = await gateway.post('/relay/budget', { max_tokens: 600 }, { 'cancel-after': '0.5' });
    expect([body.code, mocks.budget.calls.length]).toEqual(['deadline_exceeded', 3]);
    expect(await usedAfter(usage(1), 1)).toBe(961);
  });

  test('has no more calls in flight than its concurrency', async () => {
    const held = [];
    mocks.narrow.answer = (_, response) => held.push(response);
    const replies = burst('narrow', 12);
    await until(async () => {
      const { queued, running } = await statusOf(gateway, 'narrow');
      return queued + running === 12 && held.length >= 3;
    });
    mocks.narrow.answer = replying(200);
    for (const response of held) response.end();
    expect(statusesOf(await replies)).toEqual([200]);
    expect(mocks.narrow.mostAtOnce).toBe(3);
  });

  test('serves a waiting caller ahead of a backlog', async () => {
    const first = new Promise((resolve) => {
      mocks.ordered.answer = inTurn((_, response) => resolve(response), replying(200));
    });
    const ids = await Promise.all(range(30).map(() => queue('ordered')));
    const urgent = gateway.post('/relay/ordered/urgent', {});
    await until(async () => {
      const { queued, running } = await statusOf(gateway, 'ordered');
      return queued + running === 31;
    });
    (await first).end();
    await Promise.all([urgent, ...ids.map(gateway.finished)]);
    expect(mocks.ordered.calls.findIndex(({ url }) => url === '/urgent')).toBeLessThan(10);
  });

  test('with no limit configured has its rate learnt, and fails no caller', async () => {
    expect(statusesOf(await burst('unknown', 40))).toEqual([200]);
    const refused = mocks.unknown.calls.length - 40;
    expect(refused).toBeLessThan(20);
    // A machine too busy to reach the limit has nothing to learn.
    await until(async () => {
      const { learnt_rate, refusals, sends } = await statusOf(gateway, 'unknown');
      return refusals === refused && sends === 40 + refused && (learnt_rate !== null) === refused > 0;
    });
  });

  test('that says what is left of its quota is sent no more before the reset', async () => {
    const left = (remaining) =>
      replying(200, '', { 'x-ratelimit-remaining': remaining, 'x-ratelimit-reset': 120 });
    mocks.told.answer = inTurn(left(2), left(1), left(0));
    for (const _ of range(3)) expect(statusesOf(await burst('told', 1))).toEqual([200]);
    expect(statusesOf(await burst('told', 3, () => ({ 'cancel-after': '1' })))).toEqual([504]);
    expect(mocks.told.calls).toHaveLength(3);
  });

  test('is paused as a whole by Retry-After, in any form, at no cost in attempts', async () => {
    const notBefore = [];
    const refusing = (ms, headers) => (call, response) => {
      notBefore.push(performance.now() + ms);
      replying(429, '', headers())(call, response);
    };
    mocks.paused.answer = inTurn(
      refusing(1000, () => ({ 'retry-after': 1 })),
      refusing(1000, () => ({ 'retry-after': new Date(Date.now() + 2000).toUTCString(), date: '' })),
      refusing(2000, () => ({ 'retry-after-ms': 2000 })),
      replying(200),
    );
    const first = burst('paused', 1);
    // Calls that come during the third pause, to either route, must wait it out too.
    await until(async () => (await statusOf(gateway, 'paused')).retries === 3);
    expect(statusesOf([...(await burst('paused', 9)), ...(await first)])).toEqual([200]);
    const resumed = mocks.paused.calls.slice(1).map(({ at }, n) => at >= notBefore[Math.min(n, 2)]);
    expect(resumed).toEqual(Array(12).fill(true));
  });

  test('that refuses for ever, or for days, has its last reply kept', async () => {
    mocks.stubborn.answer = (_, response) => response.writeHead(429).end(`no ${mocks.stubborn.calls.length}`);
    expect(await gateway.finished(await queue('stubborn'))).toMatchObject({
      status: 'failed',
      code: 'upstream_failed',
      output: { status: 429, body: 'no 3' },
    });
    mocks.stubborn.answer = replying(429, 'next week', { 'retry-after': 7 * 86_400 });
    const { status, text, headers } = await gateway.post('/relay/stubborn', {});
    expect([status, text, headers.get('sluice-error')]).toEqual([429, 'next week', null]);
    const { state, paused_until } = await statusOf(gateway, 'stubborn');
    expect([state, Math.round((Date.parse(paused_until) - Date.now()) / 600_000)]).toEqual(['paused', 6]);
  });

  test('that fails is retried within a bound, and its last reply outlasts a dropped call', async () => {
    mocks.flaky.answer = inTurn(replying(500, 'broken'), dropping);
    expect(await gateway.get('/relay/flaky')).toMatchObject({ status: 500, text: 'broken' });
    expect(mocks.flaky.calls).toHaveLength(2);
  });

  test('is not sent a POST twice when the outcome is unknown', async () => {
    mocks.careful.answer = inTurn(dropping, replying(500, 'half done'));
    const { body, headers } = await gateway.post('/relay/careful', {});
    expect([body.status, body.code, headers.get('x-should-retry')]).toEqual([
      502,
      'outcome_unknown',
      'false',
    ]);
    expect(await gateway.post('/relay/careful', {})).toMatchObject({ status: 500, text: 'half done' });
    expect(mocks.careful.calls).toHaveLength(2);

    mocks.slow.answer = (_, response) => response.writeHead(200, { connection: 'close' }).write('part');
    const late = await gateway.post('/relay/slow', {});
    expect(late.body).toMatchObject({
      code: 'outcome_unknown',
      detail: expect.stringContaining('timeout of 300 ms'),
    });
  });

  test('is sent it again where its settings allow', async () => {
    mocks.bold.answer = inTurn(dropping, replying(200, 'done'));
    expect((await gateway.post('/relay/bold', {})).text).toBe('done');
  });

  test('that is dead is probed, not hammered, and is served again once it is back', async () => {
    mocks.dead.answer = replying(503);
    const ids = await Promise.all(range(20).map(() => queue('dead')));
    // Five failures mark it down; then come probes, half a second and a second apart.
    await until(() => mocks.dead.calls.length >= 8);
    expect(mocks.dead.calls[7].at - mocks.dead.calls[4].at).toBeGreaterThan(1400);
    expect((await statusOf(gateway, 'dead')).state).toBe('down');

    mocks.dead.answer = replying(200);
    expect(statusesOf(await Promise.all(ids.map(gateway.finished)))).toEqual(['succeeded']);
  });

  test('that cannot be reached is named as the cause, and even a POST is tried again', async () => {
    await mocks.gone.close();
    const { body } = await gateway.post('/relay/gone', {});
    expect(body).toMatchObject({ status: 502, code: 'upstream_failed' });
    expect(body.detail).toMatch(/ECONNREFUSED.*2 failures/);
  });
});
