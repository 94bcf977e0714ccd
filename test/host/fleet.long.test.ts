// The halves run apart, and the supervisor under slow or repeated trouble.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readMachine } from '../../workers/supervisor/machine.ts';
import { plus } from '../support/graphs.ts';
import { descendantsOf, folderWith, isAlive, launch, signal, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { sluiceBin, startSluice } from '../support/sluice.ts';
import { pathWithout } from './support.ts';

const host = { graphs: { add: plus(1) }, config: { slices: { count: 1 } } };

async function startFleet(worker = {}) {
  const redis = await startRedis();
  const gateway = await startSluice('gateway', { redis });
  const ready = () => gateway.until(async () => (await gateway.get('/readyz')).status === 200);
  const fleet = {
    redis,
    gateway,
    worker: await startSluice('worker', { ...host, redis, ...worker }),
    ready,
    status: async () => (await gateway.get('/v1/status')).body,
    added: async (x) => (await gateway.predict('add', { x: [x] })).body.y?.[0],
  };
  await ready();
  return fleet;
}

test('a hung consumer is replaced, while a long Redis outage costs no process', async () => {
  const [hung, cutOff] = await Promise.all([startFleet(), startFleet()]);
  const children = descendantsOf(cutOff.worker.pid);
  await cutOff.redis.process.killAll();
  // So that this outage outlasts the silence for which the other consumer is killed.
  await delay(3000);
  signal(hung.worker.pidsOf('consumer.js')[0], 'SIGSTOP');

  await until(async () => (await hung.gateway.get('/readyz')).status === 503);
  const death = await until(async () => (await hung.status()).deaths[0]);
  expect(death.cause).toContain('30 s of silence');
  await hung.ready();
  expect(await hung.added(1)).toBe(2);

  await cutOff.redis.restart();
  await cutOff.ready();
  expect(await cutOff.added(1)).toBe(2);
  expect(children.filter(isAlive)).toEqual(children);
});

test('a worker stops in time while Redis is away and a consumer is frozen', async () => {
  const { redis, worker } = await startFleet({
    config: { ...host.config, server: { shutdown_grace: '2s' } },
  });
  const children = descendantsOf(worker.pid);
  await redis.process.killAll();
  signal(worker.pidsOf('consumer.js')[0], 'SIGSTOP');
  expect(await Promise.race([worker.stop(), delay(20_000, 'still running', { ref: false })])).toBe(0);
  await until(() => !children.some(isAlive));
});

test('the catalogue outlives its worker, and the admin route reloads the next', async () => {
  const { redis, gateway, worker, status, added } = await startFleet();
  expect(await worker.stop()).toBe(0);
  await until(async () => (await status()).models[0].state === 'offline');
  expect((await gateway.create('add', { wrong: [1] })).status).toBe(422);
  const { body: waiting } = await gateway.create('add', { x: [1] });

  await startSluice('worker', { ...host, redis, folder: worker.folder });
  expect((await gateway.finished(waiting.id)).output).toEqual({ y: [2] });

  writeFileSync(join(worker.folder, 'add.onnx'), plus(5));
  expect((await gateway.post('/v1/admin/reload')).status).toBe(202);
  await until(async () => (await added(1)) === 6);
});

test('with neither taskset nor setpriv it serves, says so, and still leaves no orphan', async () => {
  const { worker, status, added } = await startFleet({ env: { PATH: pathWithout(['taskset', 'setpriv']) } });
  expect(await added(1)).toBe(2);
  expect((await status()).slices[0].pinned).toBe(false);
  expect(worker.output()).toContain('cannot be pinned');

  const children = descendantsOf(worker.pid);
  signal(worker.pid, 'SIGKILL');
  await until(() => !children.some(isAlive));
});

test('started under taskset, it plans within that affinity and refuses more', async () => {
  const core = String(readMachine().cores.at(-1));
  const redis = await startRedis();
  const cwd = folderWith({ 'add.onnx': plus(1) });
  const command = ['-c', core, process.execPath, sluiceBin, 'worker', 'add.onnx', '--redis', redis.url];

  const worker = launch('taskset', command, { cwd });
  await worker.until(() => worker.output().includes('add: ready'));
  expect(worker.output().match(/slice \d+: .*/g)).toEqual([`slice 0: core ${core}`]);
  for (const pid of descendantsOf(worker.pid)) {
    expect(readFileSync(`/proc/${pid}/status`, 'utf8')).toContain(`Cpus_allowed_list:\t${core}\n`);
  }

  const greedy = launch('taskset', command, { cwd, env: { SLUICE_SLICES_COUNT: '2' } });
  expect(await greedy.exited).toBe(1);
  expect(greedy.output()).toContain(`may use 1 (its affinity is ${core})`);
});
