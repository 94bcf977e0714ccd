import { expect, it } from 'vitest';
import { inParallel, range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { observedModel, simulated } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';

const modelsOf = async (sluice) => (await sluice.get('/v1/status')).body.models;

it('batches what has gathered, up to max_batch, and does not make a lone caller wait for company', async () => {
  const model = observedModel({ batches: true, batch_seconds: 0.02 }, { max_batch: 8 });
  const sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, models: { m: model.settings } },
  });
  const gate = model.gate();
  const held = sluice.predict('m', gate.input);
  await gate.reached();
  const before = model.batches().length;
  const created = await inParallel(64, 16, (n) => sluice.create('m', { n }));
  gate.open();
  await held;
  for (const [n, { body }] of created.entries())
    expect((await sluice.finished(body.id)).output).toEqual({ n });
  const sizes = model
    .batches()
    .slice(before)
    .map((batch) => batch.length);
  expect(Math.max(...sizes)).toBe(8);
  expect(sizes.length).toBeLessThan(32);
});

it('runs two slow jobs on two slices at once', async () => {
  const model = observedModel();
  const sluice = await startSluice('serve', {
    config: { slices: { count: 2, share_cores: true }, models: { m: model.settings } },
  });
  await until(async () =>
    (await sluice.get('/v1/status')).body.slices.every(({ models }) => models.length === 1),
  );
  const gates = [model.gate(), model.gate()];
  const calls = gates.map(({ input }) => sluice.predict('m', input));
  await Promise.all(gates.map((gate) => gate.reached()));
  for (const gate of gates) gate.open();
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([200, 200]);
});

it('swaps five models through one place rarely, and serves a quiet one during a flood', async () => {
  const names = range(5).map((n) => `m${n}`);
  const models = Object.fromEntries(
    names.map((name) => [name, simulated({ load_seconds: 0.05, row_seconds: 0.002 })]),
  );
  const sluice = await startSluice('serve', { config: { slices: { count: 1, max_models: 1 }, models } });
  const created = await inParallel(250, 50, (n) => sluice.create(names[n % 5], { n }));
  for (const [n, { body }] of created.entries())
    expect((await sluice.finished(body.id)).output).toEqual({ n });
  expect((await modelsOf(sluice)).reduce((sum, { loads }) => sum + loads, 0)).toBeLessThan(25);
  expect(sluice.pidsOf('simulated.py').length + sluice.pidsOf('engine.js').length).toBeLessThanOrEqual(1);

  let flooding = true;
  const flood = inParallel(20_000, 16, (n) => flooding && sluice.predict('m0', { n }));
  await until(async () => (await modelsOf(sluice))[0].running > 0);
  expect((await sluice.predict('m1', { n: 1 })).body).toEqual({ n: 1 });
  flooding = false;
  const replies = await flood;
  expect(replies.at(-1)).toBe(false);
  expect(replies.filter((reply) => reply && reply.status !== 200)).toEqual([]);
});

it('restarts an engine whose memory creeps, between batches', async () => {
  const config = {
    slices: { count: 1, memory_limit: '200MiB' },
    models: { m: simulated({ row_seconds: 0.01 }) },
  };
  const sluice = await startSluice('serve', { config });
  const replies = await inParallel(80, 4, () => sluice.predict('m', { leak_bytes: 4e6 }));
  expect(replies.filter(({ status }) => status !== 200)).toEqual([]);
  expect((await sluice.get('/v1/status')).body.deaths).toEqual([]);
  await until(async () => (await modelsOf(sluice))[0].loads >= 3);
});

it('quarantines a model that keeps crashing, tells its callers why, and tries it again later', async () => {
  const sluice = await startSluice('serve', { config: { slices: { count: 1 }, models: { m: simulated() } } });
  const replies = await Promise.all(range(8).map(() => sluice.predict('m', { crash: true })));
  expect(replies.at(-1).body).toMatchObject({
    code: 'model_unavailable',
    detail: expect.stringMatching(/quarantined.*SIGABRT/),
  });
  await until(async () => (await modelsOf(sluice))[0].state === 'failed');
  expect((await sluice.get('/readyz')).status).toBe(503);
  await until(async () => (await sluice.predict('m', { n: 1 })).status === 200);
});
