import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { parseRanges, readMachine } from '../../workers/supervisor/machine.ts';
import { clientOf } from '../support/client.ts';
import { identity, plus, slow } from '../support/graphs.ts';
import { cpuMsOf, descendantsOf, folderWith, isAlive, signal, until } from '../support/processes.ts';
import { runSluice, startSluice } from '../support/sluice.ts';
import { printedCurl } from './support.ts';

const one = { slices: { count: 1 } };
const statusOf = async (sluice) => (await sluice.get('/v1/status')).body;

test('a model too large for an example gets a curl line that shows what it takes', async () => {
  const cwd = folderWith({ 'image.onnx': identity('float32', ['batch', 3, 224, 224]) });
  const sluice = await runSluice(['serve', 'image.onnx', '--port', '0'], {
    cwd,
    env: { SLUICE_SLICES_COUNT: '1' },
  });
  expect(JSON.stringify(await printedCurl(sluice))).toContain('3,224,224');
});

test('a bare model is served under its own name, with a curl line that works, until a clean stop', async () => {
  const cwd = folderWith({ 'Plus One.onnx': plus(1), 'sluice.toml': 'not read when a model is named' });
  const sluice = await runSluice(['serve', 'Plus One.onnx', '--port', '0'], {
    cwd,
    env: { SLUICE_SLICES_COUNT: '1' },
  });
  expect(await printedCurl(sluice)).toHaveProperty('y');
  const client = clientOf(/listening on (\S+)/.exec(sluice.output())[1]);
  expect((await client.predict('plus-one', { x: [[1, 2]] })).body).toEqual({ y: [[2, 3]] });

  const children = descendantsOf(sluice.pid);
  expect(await sluice.stop()).toBe(0);
  expect(children.filter(isAlive)).toEqual([]);
  expect(sluice.output()).not.toMatch(/"level":50/);
});

test('slices stay on their cores, rest when idle, are restarted with a report, and leave no orphan', async () => {
  const { cores, quota, canPin } = readMachine();
  const count = Math.min(2, cores.length, Math.floor(quota ?? 2) || 1);
  const sluice = await startSluice('serve', { graphs: { slow: slow(20) }, config: { slices: { count } } });
  const slices = await sluice.until(async () => {
    const { slices } = await statusOf(sluice);
    return slices.every(({ models }) => models.length === 1) && slices;
  });
  const replies = await Promise.all([1, 2, 3, 4].map((x) => sluice.predict('slow', { x: [x] })));
  expect(replies.map(({ body }) => body.y)).toEqual([[1], [2], [3], [4]]);

  const given = slices.flatMap((slice) => slice.cores);
  expect(new Set(given).size).toBe(given.length);
  expect(canPin).toBe(true);
  for (const slice of slices) {
    const processes = [slice.pid, ...descendantsOf(slice.pid)];
    expect(processes.length).toBeGreaterThan(1);
    for (const thread of processes.flatMap((pid) => readdirSync(`/proc/${pid}/task`))) {
      const [, allowed] = /Cpus_allowed_list:(.*)/.exec(readFileSync(`/proc/${thread}/status`, 'utf8'));
      expect(parseRanges(allowed)).toEqual(slice.cores);
    }
  }

  // One spinning thread would use the whole second.
  const cpuMs = () => [sluice.pid, ...descendantsOf(sluice.pid)].reduce((sum, pid) => sum + cpuMsOf(pid), 0);
  await sluice.until(async () => {
    const before = cpuMs();
    await delay(1000);
    return cpuMs() - before <= 50;
  });

  const engines = descendantsOf(slices[0].pid);
  signal(slices[0].pid, 'SIGKILL');
  const { deaths } = await sluice.until(async () => {
    const status = await statusOf(sluice);
    return status.slices[0].live && status.slices[0].pid !== slices[0].pid && status;
  });
  expect(deaths).toMatchObject([{ process: 'consumer', slice: slices[0].id, signal: 'SIGKILL' }]);
  expect(engines.filter(isAlive)).toEqual([]);

  const children = descendantsOf(sluice.pid);
  signal(sluice.pid, 'SIGKILL');
  await until(() => !children.some(isAlive), 'every child to end with its supervisor');
});

test('jobs accepted before every process is killed finish after a restart', async () => {
  const settings = { graphs: { slow: slow(20) }, config: one };
  const first = await startSluice('serve', settings);

  const created = await Promise.all(Array.from({ length: 10 }, (_, x) => first.create('slow', { x: [x] })));
  // Frozen, the consumer cannot finish the backlog before the kill.
  signal(first.pidsOf('consumer.js')[0], 'SIGSTOP');
  created.push(await first.create('slow', { x: [10] }));
  expect(created.map(({ status }) => status)).toEqual(new Array(11).fill(201));
  await first.killAll();

  const second = await startSluice('serve', { ...settings, folder: first.folder });
  const finished = await Promise.all(created.map(({ body }) => second.finished(body.id)));
  expect(finished.map(({ output }) => output.y[0])).toEqual(created.map((_, x) => x));
});

test.each([
  [['serve'], 'nothing to serve'],
  [['serve', 'absent.onnx'], 'absent.onnx does not exist'],
  [['serve', '--config', 'wide.toml'], /1000 slices × 1 core = 1000 cores, but this process may use \d/],
  [['serve', 'a.onnx', '--port', 'eighty'], '--port: server.port: expected a number'],
  [['gateway'], 'needs the Redis'],
  [['worker', '--config', 'absent.toml'], 'no such file'],
])('sluice %j is refused without a stack', async (args, reason) => {
  const cwd = folderWith({
    'a.onnx': plus(1),
    'wide.toml': 'slices.count = 1000\nmodels.a.source = "a.onnx"',
  });
  const sluice = await runSluice(args, { cwd, env: { REDIS_URL: '' } });
  expect(await sluice.exited).toBe(1);
  await until(sluice.output);
  expect(sluice.output()).toMatch(reason);
  expect(sluice.output()).toMatch(/^sluice: [^\n]+\n$/);
});
