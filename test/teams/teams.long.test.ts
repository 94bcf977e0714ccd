// Teams that share one upstream and a local model, through `sluice serve` and a second gateway.
import OpenAI from 'openai';
import { beforeAll, describe, expect, it } from 'vitest';
import { ran } from '../cli/support.ts';
import { later, rawCall } from '../relay/support.ts';
import { MINILM } from '../support/hub.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { eventOf, peakOf, sendJson, startUpstream } from '../support/upstream.ts';
import { reload, writeKeys } from './support.ts';

const settings = {
  ops: { admin: true },
  scraper: { metrics_only: true },
  paced: { limits: ['1000 tokens/s'] },
  daily: { limits: ['1000 tokens/d'] },
  local: { limits: ['20 tokens/d'] },
  narrow: { upstream_models: ['small'] },
  counted: {},
  streaming: { limits: ['5000 tokens/d'] },
  leaving: { rate: '1/min', max_delay: '1d' },
};
const keys = Object.fromEntries(
  Object.entries(settings).map(([name, key]) => [name, { secret: `${name}-key`, ...key }]),
);
const CHAT = '/relay/llm/v1/chat/completions';
let upstream, serve, gateway, admin;

/** The call's `user` says who sent it, and its `use` what it is to report. */
function answer(call, response) {
  const { user, use = [0, 0], status = 200, stream } = JSON.parse(String(call.body) || '{}');
  Object.assign(call, { user, tokens: use[0] + use[1] });
  if (stream) {
    const events = ['', ...range(50).map(() => ' "word'), 'x'.repeat(400)].map((content) => ({
      choices: [{ delta: { content } }],
    }));
    return response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end([...events, '[DONE]'].map(eventOf).join(''));
  }
  const usage = { prompt_tokens: use[0], completion_tokens: use[1] };
  sendJson(response, status, status === 200 ? { usage } : { error: { message: 'No.' } });
}

beforeAll(async () => {
  // A budget must not return in the middle of a test.
  await until(() => Date.now() % 86_400_000 < 86_400_000 - 180_000, 'midnight', 200_000);
  const redis = await startRedis();
  upstream = await startUpstream({ answer });
  const allow = ['POST /v1/chat/completions', 'GET /v1/models'];
  const config = {
    keys,
    slices: { count: 1 },
    models: { embed: { source: MINILM } },
    upstreams: { llm: { url: upstream.url, allow } },
  };
  [serve, gateway] = await Promise.all(
    ['serve', 'gateway'].map((role) => startSluice(role, { redis, config, ready: true })),
  );
  admin = serve.as('ops-key');
});

const as = (name, n = 0) => [serve, gateway][n % 2].as(`${name}-key`);
const chat = (name, body, headers, n) =>
  as(name, n).post(CHAT, { model: 'small', user: name, ...body }, headers);
const sentBy = (name) => upstream.calls.filter(({ user }) => user === name);
const usageOf = async (client, query = '') => (await client.get(`/v1/usage?${query}`)).body;

describe('limits', () => {
  it('smooth a burst of tokens through two gateways, and delay no other key', async () => {
    const body = { max_tokens: 190, use: [10, 190] };
    const accepted = await Promise.all(range(30).map((n) => chat('paced', body, later, n)));
    expect((await chat('ops', body)).status).toBe(200);
    expect(sentBy('paced').length).toBeLessThan(30);
    const ended = await Promise.all(accepted.map(({ body }) => as('paced').finished(body.id)));
    expect(ended.map(({ output }) => output.status)).toEqual(range(30).map(() => 200));
    const starts = ended.map(({ scheduled_at }) => ({ at: Date.parse(scheduled_at), tokens: 200 }));
    expect(peakOf(starts, { unit: 'tokens', windowMs: 1000 })).toBeLessThanOrEqual(1000);
    for (const { started_at, scheduled_at } of ended)
      expect(Date.parse(started_at)).toBeGreaterThanOrEqual(Date.parse(scheduled_at) - 1);
  });

  it("refuse once a day's real usage is spent, whatever Sluice-Tokens claims, and say when it returns", async () => {
    expect((await chat('daily', { max_tokens: 900, status: 400 })).status).toBe(400);
    expect((await chat('daily', { max_tokens: 2000 }, { 'sluice-tokens': '0' })).body.code).toBe(
      'cost_exceeds_limit',
    );
    for (const n of range(3))
      expect((await chat('daily', { max_tokens: 5, use: [300, 100] }, {}, n)).status).toBe(200);

    const refused = await chat('daily', {}, { 'sluice-tokens': '0' });
    const midnight = new Date(new Date().setUTCHours(24, 0, 0, 0));
    expect(refused).toMatchObject({
      status: 429,
      body: { code: 'rate_limited', bound: 'keys.daily.limits' },
    });
    expect(refused.body.detail).toContain(`returns at ${midnight.toISOString().replace('.000', '')}`);
    expect(Math.abs(Date.now() + refused.headers.get('retry-after') * 1000 - midnight)).toBeLessThan(30_000);
    expect((await usageOf(as('daily'))).limits).toEqual([
      { key: 'daily', limit: '1000 tokens/d', count: 1000, used: 1200, resets_at: midnight.toISOString() },
    ]);

    let sends = 0;
    const counting = (...request) => {
      sends++;
      return fetch(...request);
    };
    const client = new OpenAI({
      baseURL: `${gateway.url}/relay/llm/v1`,
      apiKey: 'daily-key',
      fetch: counting,
    });
    await expect(client.chat.completions.create({ model: 'small', messages: [] })).rejects.toThrow(
      'It returns at',
    );
    expect(sends).toBe(1);
    expect((await as('daily').get('/relay/llm/v1/models')).status).toBe(200);
  });

  it('keep what was spent when a reload raises a budget', async () => {
    writeKeys([serve, gateway], { ...keys, daily: { ...keys.daily, limits: ['1300 tokens/d'] } });
    expect((await reload(admin)).status).toBe('succeeded');
    expect((await chat('daily', { use: [100, 0] }, {}, 1)).status).toBe(200);
    expect((await chat('daily', {})).status).toBe(429);
  });

  it('charge a stream that states no usage for its text, and not for its max_tokens', async () => {
    for (const n of range(3)) await chat('streaming', { stream: true, max_tokens: 4000 }, {}, n);
    const { results, limits } = await usageOf(as('streaming'));
    expect(results).toMatchObject([{ calls: 3, output_tokens: 0, estimated_tokens: limits[0].used }]);
    expect(limits[0].used / 3).toBeGreaterThan(150);
    expect(limits[0].used / 3).toBeLessThan(170);
  });

  it("count a local model's tokens", async () => {
    const statuses = [];
    for (const n of range(5))
      statuses.push((await as('local', n).predict('embed', { text: 'a b c d' })).status);
    expect(statuses).toEqual([200, 200, 200, 429, 429]);
    expect((await usageOf(as('local'))).limits[0].used).toBe(18);
  });
});

describe('two keys that share an upstream', () => {
  it.each([
    ['GET', '/v1/files'],
    ['DELETE', '/v1/files/file-1'],
    ['GET', '/v1/chat/completions'],
    ['GET', '/v1/models/../files'],
    ['GET', '/v1/models/%2e%2e/files'],
    ['GET', '/v1/models%2F..%2Ffiles'],
    ['GET', '//v1//%66iles'],
  ])("cannot reach each other's files by %s %s", async (method, path) => {
    const before = upstream.calls.length;
    const { status } = await rawCall(gateway, method, `/relay/llm${path}`, {
      authorization: 'Bearer counted-key',
    });
    expect([400, 403]).toContain(status);
    expect(upstream.calls).toHaveLength(before);
  });

  it('are each held to their own models, in a body of any size', async () => {
    const padding = 'word '.repeat(200_000);
    expect((await chat('narrow', { padding })).status).toBe(200);
    expect((await chat('ops', { model: 'big' })).status).toBe(200);
    const twice = `{"model":"big","user":"narrow","padding":"${padding}","model":"small"}`;
    const refusals = [
      await chat('narrow', { model: 'big' }),
      await chat('narrow', { model: undefined }),
      await as('narrow').post(CHAT, twice),
    ];
    expect(refusals.map(({ status, body }) => [status, body.bound])).toEqual(
      range(3).map(() => [403, 'keys.narrow.upstream_models']),
    );
    expect(sentBy('narrow')).toHaveLength(1);
    expect((await as('narrow').predict('embed', { text: 'a' })).status).toBe(200);
  });
});

describe('usage', () => {
  const day = () => new Date().toISOString().slice(0, 10);
  const rowOf = (target, model, calls, failed, input_tokens, output_tokens) => ({
    ...{ day: day(), key: 'counted', target, model, calls, failed, input_tokens, output_tokens },
    ...{ estimated_tokens: 0, total_tokens: input_tokens + output_tokens },
  });
  const directCalls = async () =>
    Number(/^sluice_direct\w*\{.*\} (\d+)/m.exec((await as('scraper').get('/metrics')).text)?.[1] ?? 0);

  it('counts relayed, queued and direct calls by target and model', async () => {
    await chat('counted', { use: [10, 5] });
    await chat('counted', { use: [1000, 500] }, {}, 1);
    await chat('counted', { model: 'big', status: 404 });
    await chat('counted', { model: '<b>|\ud800', use: [1, 1] });
    await as('counted').create('embed', { text: 'a b' }, { prefer: 'wait' });
    const before = await directCalls();
    for (const _ of range(20)) await as('counted').predict('embed', { text: 'a' });
    expect((await usageOf(as('counted'))).results).toEqual([
      rowOf('model.embed', 'embed', 21, 0, 64, 0),
      rowOf('upstream.llm', '(other)', 1, 0, 1, 1),
      rowOf('upstream.llm', 'big', 1, 1, 0, 0),
      rowOf('upstream.llm', 'small', 2, 0, 1010, 505),
    ]);
    expect(await directCalls()).toBeGreaterThan(before);
  });

  it("shows an admin every key's, and filters it", async () => {
    const keysIn = async (query) => [...new Set((await usageOf(admin, query)).results.map(({ key }) => key))];
    expect(await keysIn('')).toEqual(['counted', 'daily', 'local', 'narrow', 'ops', 'paced', 'streaming']);
    expect(await keysIn('target=embed')).toEqual(['counted', 'local', 'narrow']);
    expect(await keysIn(`target=upstream.llm&model=big&from=2000-01-01&to=${day()}`)).toEqual([
      'counted',
      'ops',
    ]);
    expect(await keysIn('key=daily')).toEqual(['daily']);
    expect(await keysIn(`to=${new Date(Date.now() - 86_400_000).toISOString().slice(0, 10)}`)).toEqual([]);
    expect((await as('counted').get('/v1/usage?key=daily')).status).toBe(403);
  });

  it.each([
    'form=2030-01-01',
    'from=yesterday',
    'from=2030-02-30',
    'from=2001-01-02&to=2001-01-01',
    'to=2001-01-01',
    'key=a&key=b',
    'key=',
  ])('refuses ?%s', async (query) =>
    expect((await admin.get(`/v1/usage?${query}`)).body.code).toBe('invalid_input'),
  );

  it('is a table in a terminal, or JSON', async () => {
    const usage = (...args) =>
      ran(['usage', '--url', gateway.url, ...args], { env: { SLUICE_KEY: 'ops-key' } });
    const [table, json] = await Promise.all([usage('--model', 'small'), usage('--key', 'counted', '--json')]);
    expect(table.stdout).toMatch(/counted +upstream\.llm +small +2 +0 +1,010 +505 +0 +1,515\n/);
    expect(table.stdout).toMatch(/local +20 tokens\/d +18 +2 +\d{4}-/);
    expect(JSON.parse(json.stdout)).toEqual(await usageOf(as('counted')));
  });
});

it('lets a metrics_only key read /metrics, and no other route that needs a key', async () => {
  const { paths } = (await serve.get('/openapi.json')).body;
  const open = [];
  for (const [path, operations] of Object.entries(paths)) {
    for (const [method, { security }] of Object.entries(operations)) {
      if (security) continue;
      const { headers } = await as('scraper').call(method.toUpperCase(), path.replace(/\{\w+\}/g, 'embed'));
      if (headers.get('sluice-error') !== 'forbidden') open.push(`${method} ${path}`);
    }
  }
  expect(open).toEqual(['get /metrics']);
  expect((await as('scraper').get('/metrics')).status).toBe(200);
  expect((await as('counted').get('/metrics')).status).toBe(403);
});

it('refuses a removed key on reload, and lets its queue be canceled', async () => {
  const accepted = await Promise.all(range(60).map((n) => chat('leaving', {}, later, n)));
  await until(() => sentBy('leaving').length === 1);
  const { leaving: _, ...rest } = keys;
  writeKeys([serve, gateway], rest);
  await reload(admin);
  for (const n of range(2)) expect((await chat('leaving', {}, later, n)).status).toBe(401);
  expect((await admin.post('/v1/admin/predictions/cancel', { key: 'leaving' })).body.count).toBe(
    accepted.length - 1,
  );
  expect(sentBy('leaving')).toHaveLength(1);
  expect((await usageOf(admin, 'key=leaving')).results[0].calls).toBe(1);
});
