import { expect, it } from 'vitest';
import { plus } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { signal } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { statusOf } from './support.ts';

const config = { slices: { count: 1, share_cores: true } };

async function startFleet() {
  const redis = await startRedis();
  const gateway = await startSluice('gateway', { redis });
  async function startWorker(graphs, folder) {
    const worker = await startSluice('worker', { redis, config, graphs, ...(folder && { folder }) });
    const [name] = Object.keys(graphs);
    const [, short] = await worker.until(() =>
      new RegExp(`${name}: ready .*version (\\w+)`).exec(worker.output()),
    );
    const { versions } = await statusOf(gateway, name);
    return { ...worker, version: versions.find(({ version }) => version.startsWith(short)).version };
  }
  return { gateway, startWorker };
}

async function stop(worker) {
  signal(worker.pid, 'SIGTERM');
  await worker.exited;
}

it('runs each pinned job on a host that has its version, while the catalogue stays still', async () => {
  const { gateway, startWorker } = await startFleet();
  const workers = [await startWorker({ add: plus(0) }), await startWorker({ add: plus(1) })];
  const listed = new Set();
  await Promise.all(
    range(16).map(async (caller) => {
      const { version } = workers[caller % 2];
      for (const x of range(100)) {
        const { body } = await gateway.create('add', { x: [x] }, { prefer: 'wait' }, { version });
        expect(body).toMatchObject({ version, output: { y: [x + (caller % 2)] } });
        if (caller === 0) listed.add((await gateway.get('/v1/models')).body.data[0].version);
      }
    }),
  );
  expect([...listed]).toEqual([workers[1].version]);
});

it('fails no job in ten rolling updates of three workers, and answers each from the version that it names', async () => {
  const { gateway, startWorker } = await startFleet();
  const workers = await Promise.all(range(3).map(() => startWorker({ add: plus(0) })));
  const added = new Map([[workers[0].version, 0]]);
  const answers = [];
  const refusals = [];
  let isOver = false;

  async function call(x, kind) {
    // A version is pinned for as long as some worker is still to be replaced, and a moment beyond.
    const version = kind === 'unpinned' ? undefined : [...added.keys()].at(kind === 'newest' ? -1 : -2);
    const created = await Promise.all(range(4).map(() => gateway.create('add', { x: [x] }, {}, { version })));
    for (const { status, body } of created) {
      if (status === 201) answers.push({ x, asked: version, ...(await gateway.finished(body.id)) });
      else
        refusals.push({
          status,
          isRetired: !workers.some((worker) => worker.version === version && !worker.isStopping),
        });
    }
    if (created[0].status !== 201) await gateway.until(() => isOver || [...added.keys()].at(-2) !== version);
  }
  const callers = ['unpinned', 'newest', 'previous'].map(async (kind) => {
    for (let x = 0; !isOver && x < 1_000_000; x++) await call(x, kind);
  });
  for (const update of range(10)) {
    for (const index of range(3)) {
      workers[index].isStopping = true;
      await stop(workers[index]);
      // A new folder, as a new container would have.
      workers[index] = await startWorker({ add: plus(update + 1) });
      added.set(workers[index].version, update + 1);
    }
  }
  isOver = true;
  await Promise.all(callers);

  const isRight = ({ x, asked, version, output }) =>
    (asked ?? version) === version && output?.y[0] === x + added.get(version);
  expect(answers.filter((answer) => !isRight(answer))).toEqual([]);
  expect(refusals.filter(({ status, isRetired }) => status !== 404 || !isRetired)).toEqual([]);
  expect(new Set(answers.flatMap(({ asked }) => asked ?? [])).size).toBe(11);
  console.log(`${answers.length} jobs, of which ${answers.filter(({ asked }) => asked).length} pinned`);
});

it('serves the waiting jobs of an old version after a restart with new files', async () => {
  const { gateway, startWorker } = await startFleet();
  const first = await startWorker({ add: plus(1) });
  await stop(first);
  const { body } = await gateway.create('add', { x: [0] }, {}, { version: first.version });
  await startWorker({ add: plus(2) }, first.folder);
  expect(await gateway.finished(body.id)).toMatchObject({ version: first.version, output: { y: [1] } });
});

it('lets an operator forget a model, or a version, that no worker offers', async () => {
  const { gateway, startWorker } = await startFleet();
  const first = await startWorker({ a: plus(1), b: plus(1) });
  const { version } = await statusOf(gateway, 'b');
  expect((await gateway.call('DELETE', '/v1/admin/models/a')).body.code).toBe('conflict');
  await stop(first);
  const jobs = await Promise.all([
    gateway.create('a', { x: [0] }),
    gateway.create('a', { x: [0] }, {}, { version: first.version }),
    gateway.create('b', { x: [0] }, {}, { version }),
  ]);
  await startWorker({ b: plus(2) });
  expect((await statusOf(gateway, 'b')).versions).toContainEqual(
    expect.objectContaining({ version, retired: true, state: 'offline', queued: 1 }),
  );

  for (const path of ['a', `b/versions/${version}`])
    expect((await gateway.call('DELETE', `/v1/admin/models/${path}`)).status).toBe(204);
  expect((await gateway.create('a', { x: [0] })).status).toBe(404);
  for (const { body } of jobs)
    expect(await gateway.finished(body.id)).toMatchObject({ code: 'model_not_found' });
  expect((await gateway.predict('b', { x: [0] })).body).toEqual({ y: [2] });
});

it('says that a frozen slice is silent, not that its model is loading', async () => {
  const { gateway, startWorker } = await startFleet();
  const worker = await startWorker({ add: plus(1) });
  signal(worker.pidsOf('consumer.js')[0], 'SIGSTOP');
  await gateway.create('add', { x: [0] });
  await gateway.until(async () => (await statusOf(gateway, 'add')).state !== 'ready');
  const silent = expect.stringContaining('is silent');
  expect(await statusOf(gateway, 'add')).toMatchObject({
    state: 'offline',
    error: silent,
    bottleneck: silent,
  });
  await worker.killAll();
});

it('shows the one cut-off file among eleven models as failed, with the cause', async () => {
  const graphs = Object.fromEntries(
    range(11).map((n) => [`m${n}`, n === 9 ? plus(n).subarray(0, 40) : plus(n)]),
  );
  const sluice = await startSluice('serve', { config: { slices: { count: 2, share_cores: true } }, graphs });
  await sluice.until(async () => (await statusOf(sluice, 'm9')).state === 'failed');
  expect((await statusOf(sluice, 'm9')).error).toContain('m9.onnx');
  expect(sluice.output()).not.toContain('m9: ready');
});
