import { beforeAll, expect, it } from 'vitest';
import { gather } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';

const keys = {
  a: { secret: 'a-0123456789abcdefgh', admin: true },
  b: { secret: 'b-0123456789abcdefgh' },
  small: { secret: 'small-0123456789abcdefgh', max_bytes: '32KiB' },
};
const echo = observedModel({}, { cache: '10m' });
const brief = observedModel({}, { cache: '200ms' });
const runsOf = (model, input) =>
  model.inputs().filter((each) => JSON.stringify(each) === JSON.stringify(input)).length;
let redis, a, b, small;

beforeAll(async () => {
  redis = await startRedis();
  const models = { echo: echo.settings, brief: brief.settings, gather: { cache: '10m' } };
  const sluice = await startSluice('serve', {
    redis,
    config: { keys, models, slices: { count: 1 } },
    graphs: { gather: gather() },
  });
  [a, b, small] = Object.values(keys).map(({ secret }) => sluice.as(secret));
});

it('runs equal inputs once, whether they wait together or come later, and never across keys', async () => {
  const gate = echo.gate();
  const created = await Promise.all(range(20).map(() => a.create('echo', gate.input)));
  const plain = a.predict('echo', gate.input);
  await gate.reached();
  gate.open();
  const finished = await Promise.all(created.map(({ body }) => a.finished(body.id)));
  expect(finished.map(({ output }) => output)).toEqual(range(20).map(() => gate.input));
  expect(finished.filter(({ cached }) => cached)).toHaveLength(19);
  expect((await plain).body).toEqual(gate.input);
  const runs = runsOf(echo, gate.input);
  const later = await a.predict('echo', gate.input);
  expect([later.body, later.headers.get('sluice-cache'), runsOf(echo, gate.input)]).toEqual([
    gate.input,
    'hit',
    runs,
  ]);
  // The plain call does not wait behind a background leader, so it may have run too.
  expect(runs).toBeLessThanOrEqual(2);

  expect((await b.predict('echo', gate.input)).headers.get('sluice-cache')).toBeNull();
  expect(runsOf(echo, gate.input)).toBe(runs + 1);
});

it('goes on without a leader or a follower that is canceled', async () => {
  const gate = echo.gate();
  await a.create('echo', gate.input);
  await gate.reached();
  const ids = [];
  for (const _ of range(4)) ids.push((await a.create('echo', { n: 'shared' })).body.id);
  for (const id of [ids[0], ids[2]]) await a.post(`/v1/predictions/${id}/cancel`);
  gate.open();
  const finished = await Promise.all(ids.map((id) => a.finished(id)));
  expect(finished.map(({ status }) => status)).toEqual(['canceled', 'succeeded', 'canceled', 'succeeded']);
  expect(runsOf(echo, { n: 'shared' })).toBe(1);
});

it('shares no failure, and no result between JSON and tensors', async () => {
  const failures = await Promise.all(range(5).map(() => a.predict('gather', { x: [99] })));
  expect(failures.map(({ status }) => status)).toEqual(range(5).map(() => 422));
  expect((await a.predict('gather', { x: [[2]] })).body).toEqual({ y: [[20]] });
  const inputs = [{ name: 'x', datatype: 'INT64', shape: [1, 1], data: [2] }];
  for (const _ of range(2))
    expect((await a.post('/v2/models/gather/infer', { inputs })).body.outputs[0].data).toEqual([20]);
  expect(await redis.client.keys('*:leader:*')).toEqual([]);
  expect(await redis.client.keys('*:followers:*')).toEqual([]);
});

it("forgets a result after its time, or when the key's bytes run short", async () => {
  await a.predict('brief', { n: 1 });
  await until(async () => (await a.predict('brief', { n: 1 })) && runsOf(brief, { n: 1 }) === 2);

  const inputOf = (n) => ({ n, padding: 'x'.repeat(2000) });
  for (const n of [...range(20), 19, 0]) expect((await small.predict('echo', inputOf(n))).body.n).toBe(n);
  expect([runsOf(echo, inputOf(19)), runsOf(echo, inputOf(0))]).toEqual([1, 2]);
});
