// What a running `sluice serve` says of its recent past, also after a restart.
import { beforeAll, expect, test } from 'vitest';
import { history } from '../../src/gateway/openapi/replies.ts';
import { signal, until } from '../support/processes.ts';
import { observedModel } from '../support/simulated.ts';
import { runSluice, startSluice } from '../support/sluice.ts';

const echo = observedModel();
const setup = {
  files: {
    'broken.py': 'import os\ndef load(options): os.abort()\ndef predict(model, inputs): return inputs\n',
    'fussy.py': 'def load(options): return None\ndef predict(model, inputs): raise ValueError("no")\n',
  },
  config: {
    slices: { count: 1 },
    models: { echo: echo.settings, fussy: { source: './fussy.py' }, broken: { source: './broken.py' } },
  },
};

let sluice;
beforeAll(async () => {
  sluice = await startSluice('serve', setup);
});

const status = async () => (await sluice.get('/v1/status')).body;
const total = ({ points }, field) => points.reduce((sum, point) => sum + point[field], 0);

test('a slice is busy while one long job runs, and idle once it has ended', async () => {
  const gate = echo.gate();
  const { body } = await sluice.create('echo', gate.input);
  await gate.reached();
  const reachedAt = Date.now();
  await until(async () => (await status()).slices[0].busy > 0.99 && Date.now() > reachedAt + 5000);
  gate.open();
  await sluice.finished(body.id);
  // A reading covers the second before it, so the first two may still include the job.
  const shares = new Set();
  const endedAt = Date.now();
  await until(async () => {
    const { busy } = (await status()).slices[0];
    if (Date.now() > endedAt + 2500) shares.add(busy);
    return shares.has(0);
  });
  expect(Math.max(...shares)).toBeLessThan(0.99);
});

test('a model whose every job fails says so, on the direct path and off it', async () => {
  for (let n = 0; n < 10; n++) {
    await sluice.predict('fussy', { n });
    await sluice.create('fussy', { n }, { prefer: 'wait' });
  }
  await expect
    .poll(async () => (await status()).models.find(({ name }) => name === 'fussy').lately, {
      timeout: 30_000,
    })
    .toEqual({ succeeded: 0, failed: 20, failed_in_a_row: 20 });
  const command = await runSluice(['status', '--url', sluice.url]);
  await command.exited;
  await until(() => command.output().includes('fussy: Its last 20 jobs all failed.'));
});

test('a question about the history that is not understood is refused', async () => {
  for (const query of ['range=week', 'target=echo', 'model=echo'])
    expect((await sluice.get(`/v1/admin/history?${query}`)).body.code).toBe('invalid_input');
});

test("the embedded Redis's death is reported, and history and reports outlive a restart", async () => {
  signal(sluice.pidsOf('redis-server')[0] ?? sluice.pidsOf('valkey-server')[0], 'SIGKILL');
  await until(async () => (await status()).deaths.length === 2);
  const before = (await status()).deaths.find(({ model }) => model === 'broken');
  expect(before.count).toBeGreaterThanOrEqual(3);

  await sluice.stop();
  sluice = await startSluice('serve', { ...setup, folder: sluice.folder });
  await until(async () => (await status()).deaths[0].count > before.count);
  expect((await status()).deaths).toMatchObject([
    { model: 'broken', signal: 'SIGABRT', first_at: before.first_at },
    {
      process: 'redis',
      count: 1,
      cause: expect.stringMatching(/^The embedded Redis was killed from outside/),
    },
  ]);
  for (const range of ['5m', '1h', '24h']) {
    const { body } = await sluice.get(`/v1/admin/history?range=${range}&target=model.fussy`);
    expect(history.parse(body)).toEqual(body);
    expect([total(body, 'accepted'), total(body, 'failed')]).toEqual([20, 20]);
  }
});
