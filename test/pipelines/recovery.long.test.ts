import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freePort, signal, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { scripted, statusOf, untilSteps } from './support.ts';

const serve = (config, options) =>
  startSluice('serve', { config: { slices: { count: 1 }, ...config }, ...options });
const upTo = (count) => [...Array(count).keys()];

test('500 pipelines finish on one slice though their worker is killed, and no step runs twice', async () => {
  const echo = observedModel({ batches: true });
  const sluice = await serve({ models: { echo: echo.settings }, pipelines: { flow: scripted() } });
  const gate = echo.gate();
  const created = await Promise.all(
    upTo(500).map((n) => sluice.create('flow', { do: 'chain', n, ...(n >= 250 && gate.input) })),
  );
  await gate.reached();
  await until(async () => (await statusOf(sluice, 'flow')).queued === 0);
  expect((await statusOf(sluice, 'flow')).running).toBeGreaterThanOrEqual(250);
  const [worker] = sluice.pidsOf('pipelines.js');
  signal(worker, 'SIGKILL');
  await until(() => sluice.pidsOf('pipelines.js').some((pid) => pid !== worker));
  gate.open();

  const finished = await Promise.all(created.map(({ body }) => sluice.finished(body.id)));
  expect(finished.map(({ output }) => output)).toEqual(upTo(500).map((n) => `${n} ab`));
  expect((await sluice.get(`/v1/admin/predictions/${finished[499].id}`)).body.attempt_count).toBe(2);
  const ran = echo.inputs().flatMap(({ n, step }) => (n >= 0 ? `${n} ${step}` : []));
  expect([ran.length, new Set(ran).size]).toEqual([1500, 1500]);
  expect(Math.max(...echo.batches().map(({ length }) => length))).toBeGreaterThan(10);
});

test('a queue that is full of pipelines drains, and finished steps outlast keep_results', async () => {
  const echo = observedModel({ batches: true });
  const sluice = await serve({
    queue: { max_bytes: '100KiB', keep_results: '1s' },
    models: { echo: echo.settings },
    pipelines: { flow: scripted({ reserve: '4KiB' }) },
  });
  const gate = echo.gate();
  const early = sluice.predict('flow', { do: 'chain', n: 1000, ...gate.input });
  await gate.reached();
  const other = (await sluice.create('flow', { do: 'nothing' })).body;
  await until(async () => (await sluice.get(`/v1/predictions/${other.id}`)).status === 404);
  signal(sluice.pidsOf('pipeline-runner.js')[0], 'SIGKILL');
  gate.open();
  expect((await early).body).toBe('1000 ab');
  expect(echo.inputs().filter(({ n }) => n === 1000)).toHaveLength(3);

  await until(async () => (await sluice.get('/v1/status')).body.queue.bytes === 0);
  await sluice.post('/v1/admin/models/flow/pause');
  const created = await Promise.all(upTo(100).map((n) => sluice.create('flow', { do: 'chain', n })));
  const accepted = created.filter(({ status }) => status !== 429);
  // Three steps of over 1 KiB each would not fit beside more than a quarter of them.
  expect(accepted.length).toBeGreaterThan(10);
  expect(accepted.length).toBeLessThan(25);
  const results = accepted.map(({ body }) => sluice.finished(body.id));
  await sluice.post('/v1/admin/models/flow/resume');
  for (const { status } of await Promise.all(results)) expect(status).toBe('succeeded');
  await until(async () => (await sluice.get('/v1/status')).body.queue.bytes === 0);
});

test('a reload adds, replaces and removes a pipeline, and keeps one whose new code is broken', async () => {
  const echo = observedModel();
  const sluice = await serve({ models: { echo: echo.settings } });
  const processes = () => [...sluice.pidsOf('pipelines.js'), ...sluice.pidsOf('pipeline-runner.js')];
  expect(processes()).toEqual([]);

  const toml = readFileSync(join(sluice.folder, 'sluice.toml'), 'utf8');
  async function reload(code, settings = '[pipelines.own]\nsource = "./own.ts"') {
    writeFileSync(join(sluice.folder, 'own.ts'), code);
    writeFileSync(join(sluice.folder, 'sluice.toml'), `${toml}\n${settings}\n`);
    return (await sluice.post('/v1/admin/reload', undefined, { prefer: 'wait' })).text;
  }
  const saying = (word) =>
    `export default async (input, { call }) => (await call('echo', input), '${word}');`;

  expect(await reload('export default 1')).toContain('must be a function');
  expect((await sluice.predict('own', {})).body.code).toBe('model_unavailable');
  expect(await reload(saying('old'))).toContain('"succeeded"');
  const gate = echo.gate();
  const { id } = (await sluice.create('own', gate.input)).body;
  await untilSteps(sluice, id, 1);
  expect(await reload(saying('new'))).toContain('"succeeded"');
  gate.open();
  expect((await sluice.finished(id)).output).toBe('old');
  expect(await reload('export default (')).toContain('did not compile');
  expect((await sluice.predict('own', {})).body).toBe('new');
  expect(await reload('', '[pipelines.echo]\nsource = "./own.ts"')).toContain('both called');

  await reload('', '');
  await until(() => processes().length === 0);
});

test('a model that calls Sluice and stalls its slice is named in status, with advice', async () => {
  const port = await freePort();
  const code = `import urllib.request
def predict(inputs):
    return [urllib.request.urlopen("http://127.0.0.1:${port}/predictions/echo", b"{}").read().decode() for _ in inputs]
`;
  const models = { echo: observedModel().settings, nosy: { source: './nosy.py' } };
  const sluice = await serve({ models }, { port, files: { 'nosy.py': code } });
  await sluice.create('nosy', {});
  for (const name of ['nosy', 'echo'])
    await until(async () =>
      /batch of "nosy".*from a pipeline/.test((await statusOf(sluice, name)).bottleneck),
    );
});

test('in a fleet, a worker that knows no keys enforces them, and hands its calls back when it stops', async () => {
  const [redis, echo] = [await startRedis(), observedModel()];
  const keys = { ops: { secret: 'ops', admin: true }, fenced: { secret: 'fenced', models: ['flow'] } };
  const startWorker = (config) =>
    startSluice('worker', { redis, config: { slices: { count: 1 }, ...config } });
  const pipelines = { flow: scripted({ memory: '200MiB' }) };
  const [gateway, first] = await Promise.all([
    startSluice('gateway', { redis, config: { keys } }),
    startWorker({ pipelines }),
    startWorker({ models: { echo: echo.settings } }),
  ]);
  const ops = gateway.as('ops');
  await until(async () => (await ops.predict('flow', { do: 'chain', n: 0 })).status === 200);
  expect((await gateway.as('fenced').predict('flow', { do: 'chain', n: 1 })).status).toBe(403);

  // These take every runner that a call can have to itself, and then only wait.
  const gate = echo.gate();
  const stumble = (n) => ({
    do: 'stumble',
    mark: join(first.folder, `mark-${n}`),
    input: { n, ...gate.input },
  });
  const created = await Promise.all(upTo(4).map((n) => ops.create('flow', stumble(n))));
  for (const { body } of created) await untilSteps(ops, body.id, 1);
  expect((await ops.predict('flow', { do: 'hoard' })).text).toContain('pipelines.flow.memory');

  signal(first.pid, 'SIGTERM');
  expect(await first.exited).toBe(0);
  await startWorker({ pipelines });
  gate.open();
  const finished = await Promise.all(created.map(({ body }) => ops.finished(body.id)));
  expect(finished.map(({ output }) => output.n)).toEqual(upTo(4));
  expect(echo.inputs().filter((input) => input.gate)).toHaveLength(4);
});
