// The halves run apart, and the supervisor under slow or repeated trouble.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readMachine } from '../../workers/supervisor/machine.ts';
import { plus } from '../support/graphs.ts';
import { descendantsOf, folderWith, freePort, isAlive, launch, signal, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { runSluice, sluiceBin, startSluice } from '../support/sluice.ts';
import { pathWithout, printedCurl } from './support.ts';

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

  writeFileSync(join(worker.folder, 'five.onnx'), plus(5));
  writeFileSync(join(worker.folder, 'sluice.toml'), 'slices.count = 1\nmodels.add.source = "five.onnx"');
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

test('consumers that cannot start back off, and their model is failed with the cause', async () => {
  const fault =
    'if (process.argv[1].endsWith("consumer.js")) { console.error("no start"); process.exit(7); }';
  const env = { NODE_OPTIONS: `--require ${join(folderWith({ 'fault.cjs': fault }), 'fault.cjs')}` };
  const sluice = await startSluice('serve', { ...host, env, ready: false });
  const { models, deaths } = await sluice.until(async () => {
    const { body } = await sluice.get('/v1/status');
    return body.models[0].state === 'failed' && body;
  });
  expect(models[0].error).toContain('exited with code 7 while starting');
  expect(deaths[0].stderr).toEqual(['no start']);
  expect(deaths).toHaveLength(1);
  const logged = sluice
    .output()
    .split('\n')
    .filter((line) => line.includes('"exitCode":7'));
  const times = logged.map((line) => JSON.parse(line).at);
  expect(times[3] - times[2]).toBeGreaterThanOrEqual(500);
  expect((await sluice.get('/readyz')).status).toBe(503);
});

test('a stop lets the running batch finish and answers its caller', async () => {
  const model = `
import pathlib, time

def predict(inputs):
    pathlib.Path(__file__).with_name("running").touch()
    time.sleep(2)
    return inputs
`;
  const config = { ...host.config, models: { echo: { source: 'echo.py' } } };
  const sluice = await startSluice('serve', { config, files: { 'echo.py': model } });
  const reply = sluice.predict('echo', { n: 1 });
  await sluice.until(() => existsSync(join(sluice.folder, 'running')));
  expect(await sluice.stop()).toBe(0);
  expect((await reply).body).toEqual({ n: 1 });
});

test('the environment alone can configure `serve`', async () => {
  const folder = folderWith({ 'model/model.onnx': plus(1) });
  const env = { SLUICE_MODEL: join(folder, 'model'), PORT: String(await freePort()) };
  const sluice = await runSluice(['serve'], { cwd: folder, env });
  expect(await printedCurl(sluice)).toHaveProperty('y');
  expect(sluice.output()).toContain(`:${env.PORT}/predictions/model `);
});
