import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { parse, stringify } from 'smol-toml';
import { beforeAll, expect, it } from 'vitest';
import { chooseVersion, reconcile } from '../../src/core/versions.ts';
import { gather, plus } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { startSluice } from '../support/sluice.ts';
import { put, reload, statusOf } from './support.ts';

let sluice;

beforeAll(async () => {
  const files = Object.fromEntries([1, 2, 3].map((n) => [`churn/${n}/model.onnx`, plus(n)]));
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, models: { churn: { source: './churn' }, late: { source: './late' } } },
    files: { ...files, 'late/5/model.onnx': plus(5), 'late/7/model.onnx': plus(7) },
  });
});

const tensor = { inputs: [{ name: 'x', datatype: 'FP32', shape: [1, 1], data: [0] }] };
async function infer(path) {
  const { body } = await sluice.post(`/v2/models/${path}/infer`, tensor);
  return [body.model_version, body.outputs?.[0].data[0]];
}

function split(traffic) {
  const settings = parse(readFileSync(join(sluice.folder, 'sluice.toml'), 'utf8'));
  settings.models.churn.traffic = traffic;
  put(sluice, 'sluice.toml', stringify(settings));
  return reload(sluice);
}

const answers = (count) =>
  Promise.all(range(count).map(async () => (await sluice.predict('churn', { x: [0] })).body.y?.[0]));

it('answers for each folder by its number and by its hash, on every route', async () => {
  expect(await infer('churn/versions/1')).toEqual(['1', 1]);
  expect(await infer('churn')).toEqual(['3', 3]);
  const { versions } = await statusOf(sluice, 'churn');
  expect(versions.map(({ number, state }) => `${number} ${state}`).sort()).toEqual([
    '1 ready',
    '2 idle',
    '3 ready',
  ]);
  for (const { number, version } of versions) {
    const y = [Number(number)];
    for (const named of [number, `${number}.0`, version]) {
      const { body, headers } = await sluice.predict(`churn/${named}`, { x: [0] });
      expect([body, headers.get('sluice-version')]).toEqual([{ y }, version]);
      const created = await sluice.create('churn', { x: [0] }, { prefer: 'wait' }, { version: named });
      expect(created.body).toMatchObject({ model: 'churn', version, output: { y } });
    }
  }
  expect((await sluice.get('/v2/models/churn')).body.versions).toEqual(['1', '2', '3']);
  expect((await sluice.predict('churn/4', { x: [0] })).body.detail).toContain('give one of 1, 2, 3');
  expect((await sluice.predict(`late/${versions[0].version}`, { x: [0] })).status).toBe(404);
});

it('takes 1 for the default where no folder has that number', async () => {
  expect(await infer('late/versions/1')).toEqual(['7', 7]);
  expect((await sluice.get('/v2/models/late/versions/5')).body.inputs).toHaveLength(1);
  expect(await infer('late/versions/5')).toEqual(['5', 5]);
});

it('splits calls by weight, shows a bad canary, and rolls back by one setting', async () => {
  put(sluice, 'churn/4/model.onnx', gather());
  expect(await split({ 1: 70, 4: 30 })).toMatchObject({ status: 'succeeded' });
  const statuses = await Promise.all(
    range(200).map(async () => (await sluice.predict('churn', { x: [99] })).status),
  );
  const failed = statuses.filter((status) => status === 422).length;
  // Five standard deviations either side of 60.
  expect(Math.abs(failed - 60)).toBeLessThan(33);
  const canary = () =>
    statusOf(sluice, 'churn').then(({ versions }) => versions.find(({ number }) => number === '4'));
  await sluice.until(async () => (await canary()).failed === failed);
  expect(await canary()).toMatchObject({ share: 0.3, succeeded: 0 });
  expect((await sluice.get('/metrics')).text).toMatch(new RegExp(`number="4",outcome="failed"} ${failed}\n`));

  const retries = await Promise.all(
    range(20).map(() => sluice.create('churn', { x: [1] }, { 'idempotency-key': 'one' })),
  );
  expect(new Set(retries.map(({ body }) => body.id ?? body.code)).size).toBe(1);

  expect(await split({ 2: 100 })).toMatchObject({ status: 'succeeded' });
  expect(new Set(await answers(40))).toEqual(new Set([2]));
});

it('says so when traffic names a folder that is missing or cannot be loaded, and serves the rest', async () => {
  expect((await split({ 2: 50, 9: 50 })).hosts[0].error).toContain('has no folder 9');
  put(sluice, 'churn/9/model.onnx', plus(9).subarray(0, 40));
  expect(await split({ 2: 60, 9: 40 })).toMatchObject({ status: 'failed' });
  expect(new Set(await answers(40))).toEqual(new Set([2]));
  expect((await sluice.predict('churn/9', { x: [0] })).body.code).toBe('model_unavailable');
});

const host = (id, version, since) => ({
  id,
  models: { m: { state: 'ready', serving: { version, since, isProven: true } } },
});

it('leads with the newest version and offers them all, whichever host wrote last', () => {
  const hosts = [host('a', 'old', 1), host('b', 'new', 2), host('c', 'old', 0)];
  fc.assert(
    fc.property(
      fc.shuffledSubarray(hosts, { minLength: 3 }),
      fc.constantFrom('old', 'new', 'gone'),
      (shuffled, last) => {
        const { models, versions } = reconcile({
          models: [{ name: 'm', version: last }],
          versions: [],
          upstreams: [],
          hosts: shuffled,
        });
        expect(models.map(({ version }) => version)).toEqual(['new']);
        expect(versions.map(({ version }) => version)).toEqual(['new', 'old']);
      },
    ),
    { seed: 3, numRuns: 30 },
  );
});

it('gives each version exactly its weight of evenly spread draws', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(9), { minLength: 1, maxLength: 4 }), (weights) => {
      const total = weights.reduce((sum, weight) => sum + weight, 0);
      const versions = weights.map((_, n) => ({ name: 'm', version: `v${n}` }));
      const model = {
        ...versions[0],
        numbers: { ...versions.map(({ version }) => version) },
        traffic: { ...weights },
      };
      const chosen = range(total).map((draw) =>
        chooseVersion({ versions, hosts: [] }, model, (draw + 0.5) / total),
      );
      expect(versions.map((each) => chosen.filter((one) => one === each).length)).toEqual(weights);
    }),
    { seed: 3 },
  );
});
