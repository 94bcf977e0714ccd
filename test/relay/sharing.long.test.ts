// Outages, pools and limits for each model, with several keys, two gateways and three relay workers.
// Each test has an upstream of its own, and all run at once.
import { setTimeout as delay } from 'node:timers/promises';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { range } from '../support/loops.ts';
import { freePort, until } from '../support/processes.ts';
import { peakOf, sendJson, startUpstream } from '../support/upstream.ts';
import { outages, queueCalls, spentOf } from './outages.ts';
import { dropping, inTurn, later, mocksFor, replying, startFleet, statusOf } from './support.ts';

const perSecond = (count) => ({ count, windowMs: 1000 });
const roomy = { limits: ['1000/s'] };
const keys = {
  ops: { secret: 'ops', admin: true },
  ...Object.fromEntries(['a', 'b', 'c', 'd'].map((name) => [name, { secret: name }])),
};
const pools = {};
const backlogs = {};
let mocks, fleet, ops, a, b;

async function poolOf(name, entries, settings = {}) {
  pools[name] = await Promise.all(entries.map(({ mock }) => startUpstream(mock)));
  const endpoints = entries.map(({ mock: _, ...own }, n) => ({ url: pools[name][n].url, ...own }));
  return [name, { margin: '1s', endpoints, ...settings }];
}

beforeAll(async () => {
  const started = await mocksFor({
    ...Object.fromEntries(Object.keys(outages).map((name) => [name, { limits: ['200/s'], margin: '30ms' }])),
    suspect: roomy,
    slowToFail: { ...roomy, mock: { latencyMs: 500 } },
    slowToAnswer: roomy,
    general: roomy,
    halfBroken: roomy,
    models: { models: { slow: { limits: ['2/s'] } }, ...roomy },
    told: roomy,
    large: { limits: ['40000 input tokens/min'] },
    crowded: { limits: ['1000 tokens/s'], margin: '30ms' },
    stray: { limits: ['30/s'] },
    invented: roomy,
    turns: { limits: ['1000/s'], concurrency: 1 },
  });
  mocks = started.mocks;
  const strict = { limits: ['5/s'], mock: { limits: [perSecond(5)] } };
  const pooled = await Promise.all([
    poolOf(
      'summed',
      [1, 2, 3].map((n) => ({ limits: ['20/h'], headers: { Authorization: `Bearer key-${n}` } })),
      {
        headers: { authorization: 'Bearer common', 'x-team': 'search' },
      },
    ),
    poolOf('capped', [strict, strict], { limits: ['6/s'] }),
    poolOf('partial', [
      { ...roomy, name: 'east' },
      { ...roomy, name: 'west' },
    ]),
    poolOf('rested', [roomy, roomy]),
    poolOf('spare', [
      { ...roomy, mock: { port: await freePort() } },
      { ...roomy, standby: true },
    ]),
    poolOf('acted', [roomy, roomy]),
    poolOf('uneven', [{ limits: ['100 tokens/s'] }, { limits: ['9000 tokens/s'], concurrency: 2 }]),
  ]);
  fleet = await startFleet({ ...started.upstreams, ...Object.fromEntries(pooled) }, { keys });
  [ops, a, b] = [fleet.gateways[0].as('ops'), fleet.gateways[0].as('a'), fleet.gateways[1].as('b')];
  // First, since this process would otherwise be too busy to time calls at its mocks.
  for (const [name, { answer }] of Object.entries(outages)) {
    mocks[name].answer = answer;
    // So that the outage lasts 30 s with the whole backlog waiting, however long queueing it takes.
    expect((await ops.post(`/v1/admin/upstreams/${name}/pause`, {})).status).toBe(200);
    backlogs[name] = await queueCalls(a, name, 1000);
  }
});

vi.setConfig({ maxConcurrency: 30, testTimeout: 180_000 });

const workersLog = () => fleet.workers.map((worker) => worker.output()).join('');
const metrics = async () => (await ops.get('/metrics')).text;
const statusesOf = (replies) => [...new Set(replies.map(({ status }) => status))];
const burst = (client, name, count, body = {}, headers = {}) =>
  Promise.all(range(count).map((n) => client.post(`/relay/${name}/${n}`, body, headers)));
const untilState = (name, state) => until(async () => (await statusOf(ops, name)).state === state, state);
const modelOf = ({ body }) => JSON.parse(body).model;

describe.concurrent('an outage', () => {
  test.for(Object.keys(outages))('of %s for 30 s spends at most 10 of 1,000 jobs', async (name) => {
    const [mock, { cause }, ids] = [mocks[name], outages[name], backlogs[name]];
    await ops.post(`/v1/admin/upstreams/${name}/resume`, {});
    await untilState(name, 'down');
    const ends = delay(30_000);
    const { error, down_since, endpoints } = await statusOf(ops, name);
    expect(error).toMatch(cause === 'no_reply' ? /no whole reply/ : /answered (500|401|403|429)/);
    expect([Date.parse(down_since) < Date.now(), endpoints[0].held_keys]).toEqual([true, ['a']]);
    const series = `sluice_upstream_down{target="upstream.${name}",endpoint="1",cause="${cause}"}`;
    expect(await metrics()).toContain(`${series} 1\n`);
    expect(workersLog()).toContain(
      `The upstream ${name} is down, and is now only probed. ${error.slice(0, 20)}`,
    );

    const waiting = await a.post(`/relay/${name}/waiting`, {});
    const [status, ours] = { errors: [500], expired: [401], forbidden: [403], unpaid: [429] }[name] ?? [
      502,
      'outcome_unknown',
    ];
    expect([waiting.status, waiting.headers.get('sluice-error')]).toEqual([status, ours ?? null]);
    await ends;
    expect(mock.calls.length).toBeLessThan(25);

    mock.answer = replying(200);
    await untilState(name, 'ready');
    expect((await spentOf(a, ids)).length).toBeLessThanOrEqual(10);
    expect(await metrics()).toContain(`${series} 0\n`);
    expect(workersLog()).toContain(`The upstream ${name} is back after`);
    if (['errors', 'resets'].includes(name))
      expect(new Set(mock.calls.map(({ url }) => url)).size).toBe(mock.calls.length);
  });

  test('spends as few when it follows a success, and each error is slow to come', async () => {
    expect((await a.post('/relay/slowToFail', {})).status).toBe(200);
    mocks.slowToFail.answer = outages.errors.answer;
    await queueCalls(a, 'slowToFail', 100);
    await untilState('slowToFail', 'down');
    expect(mocks.slowToFail.calls.length - 1).toBeLessThanOrEqual(10);
  });

  test('is not suspected for long of an upstream that is only slow', async () => {
    const held = [];
    mocks.slowToAnswer.answer = (_, response) => held.push(response);
    const ids = await queueCalls(a, 'slowToAnswer', 100);
    await until(() => held.length === 100, 'every call to be in flight', 20_000);
    for (const response of held) response.end();
    expect(await spentOf(a, ids)).toEqual([]);
  });
});

describe.concurrent('while keys share an upstream', () => {
  test("one key's bad calls hold none of another's", async () => {
    mocks.suspect.answer = (call, response) => replying(call.headers['x-bad'] ? 500 : 200)(call, response);
    await queueCalls(a, 'suspect', 200, {}, { 'x-bad': 1 });
    await untilState('suspect', 'down');
    // Its next probe is seconds away, and would fail.
    const ids = await queueCalls(b, 'suspect', 1, {}, { 'cancel-after': '10' });
    expect(await spentOf(b, ids)).toEqual([]);
    expect(mocks.suspect.calls.findIndex(({ headers }) => !headers['x-bad'])).toBeLessThan(10);
  });

  test('failures under three keys hold a fourth', async () => {
    mocks.general.answer = outages.expired.answer;
    for (const key of ['a', 'b', 'c', 'a', 'b']) await ops.as(key).post('/relay/general', {});
    expect((await statusOf(ops, 'general')).endpoints[0]).toMatchObject({ state: 'down', held_keys: null });
    const ids = await queueCalls(ops.as('d'), 'general', 20);
    await until(() => mocks.general.calls.length > 6);
    mocks.general.answer = replying(200);
    expect(await spentOf(ops.as('d'), ids)).toEqual([]);
  });

  test("a broken model's jobs are held while another model succeeds", async () => {
    const mock = mocks.halfBroken;
    mock.answer = (call, response) =>
      (modelOf(call) === 'x' ? outages.unpaid.answer : replying(200))(call, response);
    const held = await queueCalls(a, 'halfBroken', 60, { model: 'x' });
    for (const _ of range(20))
      expect(await spentOf(a, await queueCalls(a, 'halfBroken', 1, { model: 'y' }))).toEqual([]);
    await until(async () =>
      (await metrics()).match(/_down\{target="upstream.halfBroken".*cause="quota"\} 1/),
    );
    const [{ models }] = (await statusOf(ops, 'halfBroken')).endpoints;
    expect(models.map(({ model, state }) => `${model} ${state}`)).toEqual(['x down', 'y ready']);
    mock.answer = replying(200);
    expect((await spentOf(a, held)).length).toBeLessThanOrEqual(4);
  });

  test("a flood on one model holds up neither another key's calls nor the same key's", async () => {
    await queueCalls(a, 'models', 200, { model: 'slow' });
    const quick = await queueCalls(a, 'models', 30, { model: 'quick' });
    expect(statusesOf(await burst(b, 'models', 30, { model: 'quick' }))).toEqual([200]);
    expect(await spentOf(a, quick)).toEqual([]);
    // At the flood's own model, the other key takes turns with it.
    expect((await b.post('/relay/models/turn', { model: 'slow' })).status).toBe(200);
    const slow = mocks.models.calls.filter((call) => modelOf(call) === 'slow');
    expect([slow.length < 40, peakOf(slow, perSecond(2))]).toEqual([true, 2]);
    expect(await metrics()).toContain(
      'sluice_upstream_limit_allowed{target="upstream.models",endpoint="1",model="slow",limit="2/s"} 2\n',
    );
  });

  test.for([
    ['429', replying(429, '', { 'retry-after': 200 })],
    ['quota headers', replying(200, '', { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 200 })],
  ])("one model's %s stall only that model", async ([model, answer]) => {
    const answers = mocks.told.answers ?? {};
    mocks.told.answers = Object.assign(answers, { [model]: answer });
    mocks.told.answer = (call, response) => (answers[modelOf(call)] ?? replying(200))(call, response);
    const sent = () => mocks.told.calls.filter((call) => call.body && modelOf(call) === model).length;
    await queueCalls(a, 'told', 1, { model });
    await until(async () => sent() === 1 && (await statusOf(ops, 'told')).in_flight === 0);
    await queueCalls(a, 'told', 20, { model });
    expect(statusesOf(await burst(a, 'told', 50, { model: 'other' }))).toEqual([200]);
    expect(await spentOf(a, await queueCalls(a, 'told', 5, { model: 'other' }))).toEqual([]);
    const { state, endpoints } = await statusOf(ops, 'told');
    const other = endpoints[0].models.find((each) => each.model === 'other');
    expect([sent(), state, other.learnt_rate, other.paused_until]).toEqual([1, 'ready', null, null]);
  });

  test('a large prompt, sent or waiting, holds up no small call that has room', async () => {
    const [large, soon] = [{ 'sluice-tokens': 30_000 }, { 'sluice-tokens': 8, 'cancel-after': '15' }];
    mocks.large.answer = replying(200);
    expect((await a.post('/relay/large', {}, large)).status).toBe(200);
    expect((await b.post('/relay/large', {}, soon)).status).toBe(200);
    await queueCalls(a, 'large', 5, {}, large);
    await until(async () => (await statusOf(ops, 'large')).running > 0);
    expect((await b.post('/relay/large', {}, soon)).status).toBe(200);
    expect(await spentOf(a, await queueCalls(a, 'large', 3, {}, soon))).toEqual([]);
    expect(mocks.large.calls).toHaveLength(6);
  });

  test('a large call is not starved by small ones', async () => {
    mocks.crowded.answer = replying(200);
    await queueCalls(a, 'crowded', 600, {}, { 'sluice-tokens': 50, 'x-tokens': 50 });
    const before = mocks.crowded.calls.length;
    await b.finished((await b.post('/relay/crowded/large', {}, { ...later, 'sluice-tokens': 1000 })).body.id);
    // The window holds 20 of the small ones.
    expect(mocks.crowded.calls.findIndex(({ url }) => url === '/large') - before).toBeLessThan(60);
  });

  test('one stray 429 leaves a configured limit as it was, and a second does not', async () => {
    const refusing = replying(429, '', { 'retry-after-ms': 100 });
    for (const isLearnt of [false, true]) {
      mocks.stray.answer = inTurn(...Array(5).fill(replying(200)), refusing, replying(200));
      expect(statusesOf(await burst(a, 'stray', 8))).toEqual([200]);
      expect((await statusOf(ops, 'stray')).learnt_rate !== null).toBe(isLearnt);
    }
  });

  test('invented models make no labels, and only so many buckets', async () => {
    const names = ['__proto__', 'a|b', '\ud800', 'x'.repeat(5000), ...range(150).map((n) => `made-up-${n}`)];
    const replies = await Promise.all(names.map((model) => a.post('/relay/invented', { model })));
    expect(statusesOf(replies)).toEqual([200]);
    expect((await statusOf(ops, 'invented')).endpoints[0].models).toHaveLength(65);
    expect(await fleet.redis.client.keys('*upstream:upstream.invented*')).toHaveLength(67);
    expect(await metrics()).not.toContain('made-up');
  });

  test('invented models gain a key only so many turns', async () => {
    const first = new Promise((resolve) => {
      mocks.turns.answer = inTurn((_, response) => resolve(response), replying(200));
    });
    await Promise.all(range(100).map((n) => a.post('/relay/turns', { model: `m${n}` }, later)));
    const ids = await queueCalls(b, 'turns', 1);
    (await first).end();
    expect(await spentOf(b, ids)).toEqual([]);
    expect(mocks.turns.calls.findIndex(({ url }) => url === '/0')).toBeLessThan(25);
  });
});

describe.concurrent('a pool', () => {
  const sentTo = (name) => pools[name].map(({ calls }) => calls.length);

  test('adds its quotas up, and gives each endpoint its own credentials', async () => {
    expect(statusesOf(await burst(a, 'summed', 60))).toEqual([200]);
    expect((await a.post('/relay/summed', {}, { 'cancel-after': '1' })).status).toBe(504);
    expect(sentTo('summed')).toEqual([20, 20, 20]);
    for (const [n, { calls }] of pools.summed.entries()) {
      expect(calls[0].headers).toMatchObject({ authorization: `Bearer key-${n + 1}`, 'x-team': 'search' });
    }
  });

  test("keeps the upstream's own limit over all its endpoints", async () => {
    expect(statusesOf(await burst(a, 'capped', 20))).toEqual([200]);
    expect(
      peakOf(
        pools.capped.flatMap(({ calls }) => calls),
        perSecond(6),
      ),
    ).toBeLessThanOrEqual(6);
  });

  test('fails no call while one endpoint has a bad key, and takes that one back once it is mended', async () => {
    pools.partial[0].answer = outages.expired.answer;
    const failed = [];
    const states = async () =>
      (await statusOf(ops, 'partial')).endpoints.map((each) => `${each.name} ${each.state}`);
    await until(async () => {
      const [replies, ids] = await Promise.all([burst(a, 'partial', 3), queueCalls(a, 'partial', 3)]);
      if (statusesOf(replies).join() !== '200' || (await spentOf(a, ids)).length > 0) failed.push(replies);
      return (await states()).join() === 'east down,west ready';
    });
    const before = sentTo('partial')[0];
    expect(statusesOf(await burst(a, 'partial', 40))).toEqual([200]);
    expect([failed, (await statusOf(ops, 'partial')).state]).toEqual([[], 'ready']);
    expect(sentTo('partial')[0] - before).toBeLessThan(5);
    expect(workersLog()).toContain('The endpoint east of upstream partial is down');
    pools.partial[0].answer = replying(200);
    await until(async () => (await a.post('/relay/partial', {})) && (await states())[0] === 'east ready');
  });

  test('rests an endpoint that asks for a wait, however long, and goes on at the other', async () => {
    pools.rested[0].answer = replying(429, '', { 'retry-after': 86_400 });
    for (const _ of range(10)) expect((await a.post('/relay/rested', {})).status).toBe(200);
    expect(sentTo('rested')).toEqual([1, 10]);
    expect((await statusOf(ops, 'rested')).endpoints.map(({ state }) => state)).toEqual(['paused', 'ready']);
  });

  test('uses its standby only while the others are down', async () => {
    const [primary, standby] = pools.spare;
    primary.answer = inTurn(replying(503), replying(200));
    expect(statusesOf(await burst(a, 'spare', 1))).toEqual([200]);
    expect(statusesOf(await burst(a, 'spare', 10))).toEqual([200]);
    expect(standby.calls).toEqual([]);

    await primary.close();
    // Lets every worker see its idle connections close.
    await delay(500);
    for (const _ of range(10)) expect((await a.post('/relay/spare', {})).status).toBe(200);
    expect(await spentOf(b, await queueCalls(b, 'spare', 20))).toEqual([]);
    expect(standby.calls).toHaveLength(30);

    const mended = await startUpstream({ port: Number(new URL(primary.url).port) });
    await until(async () => (await a.post('/relay/spare', {})) && mended.calls.length > 0);
    const before = standby.calls.length;
    expect(statusesOf(await burst(a, 'spare', 10))).toEqual([200]);
    expect(standby.calls).toHaveLength(before);
  });

  test('does not take a POST elsewhere once it may have been acted on', async () => {
    [pools.acted[0].answer, pools.acted[1].answer] = [dropping, replying(500)];
    const replies = [await a.post('/relay/acted', {}), await a.post('/relay/acted', {})];
    expect([statusesOf(replies), sentTo('acted')]).toEqual([
      [502, 500],
      [1, 1],
    ]);
    pools.acted[1].answer = replying(200);
    for (const _ of range(3)) expect((await a.get('/relay/acted')).status).toBe(200);
  });

  test('sends a call only where it fits, and refuses one that fits nowhere', async () => {
    pools.uneven[1].answer = async (_, response) => sendJson(await delay(50, response), 200, {});
    expect(statusesOf(await burst(a, 'uneven', 8, {}, { 'sluice-tokens': 200 }))).toEqual([200]);
    expect([...sentTo('uneven'), pools.uneven[1].mostAtOnce <= 2]).toEqual([0, 8, true]);
    const { body } = await a.post('/relay/uneven', {}, { 'sluice-tokens': 9001 });
    expect(body).toMatchObject({ code: 'cost_exceeds_limit', bound: 'upstreams.uneven.endpoints' });
  });
});
