import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { stringTensor, tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { EngineDied, RunFailed } from '../../workers/engine/engine.ts';
import { gather, identity, slow, tinyPerceptron } from '../support/graphs.ts';
import { cpuMsOf, isAlive, signal } from '../support/processes.ts';
import { identities, withExternalWeights } from './graphs.ts';
import { edgeFeeds, edgeTensors, engineOf, failedLoad } from './support.ts';

const floats = (shape, values) => tensorOf('float32', shape, Float32Array.from(values));
const index = (value) => ({ x: tensorOf('int64', [1, 1], BigInt64Array.of(value)) });

test('every data type comes back bit for bit', async () => {
  const engine = await engineOf(identities(Object.keys(edgeFeeds)));
  expect(engine.signature.inputs[0]).toEqual({ name: 'bool', type: 'bool', shape: ['batch', 'bool_width'] });
  const outputs = await engine.run(edgeFeeds);
  for (const tensor of edgeTensors) expect(outputs[`${tensor.type}_out`]).toEqual(tensor);

  const run = engine.run({ ...edgeFeeds, string: stringTensor([1, 1], ['cut\0here']) });
  await expect(run).rejects.toThrow(/no NUL/);
});

test('batches from empty to many megabytes cross whole, even under signals', async () => {
  const engine = await engineOf(identity());
  const pester = setInterval(() => signal(engine.pid, 'SIGTERM'), 1);
  try {
    for (const width of [0, 1, 16_370, 3_000_000, 5]) {
      const x = floats([1, width], new Float32Array(width).map(Math.random));
      const { y } = await engine.run({ x });
      expect(y.shape).toEqual(x.shape);
      expect(Buffer.compare(y.bytes, x.bytes)).toBe(0);
    }
  } finally {
    clearInterval(pester);
  }
});

test('a run that throws names its cause, and the engine carries on until it is stopped', async () => {
  const engine = await engineOf(gather());
  const error = await engine.run(index(30n)).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(RunFailed);
  expect(error.message).toMatch(/idx=30/);
  expect(error.message).not.toMatch(/\/|\.cc/);
  expect([...valuesOf('float32', (await engine.run(index(3n))).y)]).toEqual([30]);
  expect(engine.memoryBytes()).toBeGreaterThan(10e6);

  await engine.stop();
  expect(await engine.exited).toBeNull();
  expect(engine.logged).toMatchObject([{ message: 'engine stopped', exitCode: 0 }]);
  await expect(engine.run(index(3n))).rejects.toThrow(EngineDied);
});

test("an engine has its slice's threads and devices, none of our secrets, and rests when idle", async () => {
  const environment = { REDIS_URL: 'redis://:hush@db', SLUICE_CONFIG: 'hush', ORT_DISABLE_TELEMETRY: '0' };
  const [one, two] = await Promise.all([
    engineOf(slow(4)),
    engineOf(slow(4), { slice: { threads: 2, devices: ['2', '3'], deviceEnv: 'CARDS' }, environment }),
  ]);
  const threadsOf = ({ pid }) => readdirSync(`/proc/${pid}/task`).length;
  expect(threadsOf(two) - threadsOf(one)).toBe(1);
  const variables = readFileSync(`/proc/${two.pid}/environ`, 'utf8');
  expect(variables.split('\0')).toEqual(expect.arrayContaining(['CARDS=2,3', 'ORT_DISABLE_TELEMETRY=1']));
  expect(variables).not.toContain('hush');

  // Left to itself, the runtime spins for about 40 ms after each run.
  let idleMs = 0;
  for (let round = 0; round < 10; round++) {
    await two.run({ x: floats([2, 1], [1, 2]) });
    const before = cpuMsOf(two.pid);
    await delay(50);
    idleMs += cpuMsOf(two.pid) - before;
  }
  expect(idleMs).toBeLessThan(80);
});

test('external weights load from beside the graph', async () => {
  const files = { 'weights.bin': new Float32Array(400).fill(2) };
  const engine = await engineOf(withExternalWeights(), { files });
  const { y } = await engine.run({ x: floats([1, 400], new Array(400).fill(1)) });
  expect(new Set(valuesOf('float32', y))).toEqual(new Set([3]));
});

describe('a load that cannot work', () => {
  const short = { files: { 'weights.bin': Buffer.alloc(40) } };
  test.each([
    ['a cut-off file', tinyPerceptron().subarray(0, 900), {}, /model\.onnx\) is cut off/],
    ['missing weights', withExternalWeights(), {}, /weights that are missing.*weights\.bin/],
    ['short weights', withExternalWeights(), short, /weights that are cut short/],
    ['bfloat16', identity('bfloat16'), {}, /bfloat16/],
    ['a misspelt provider', identity(), { slice: { provider: 'cdua' } }, /provider "cdua"/],
    [
      'a provider without its libraries',
      identity(),
      { slice: { provider: 'tensorrt' } },
      /provider "tensorrt"/,
    ],
  ])('%s', async (_name, graph, options, cause) => {
    const { certain, report } = await failedLoad(graph, options);
    expect(report).toMatchObject({ process: 'engine', model: 'subject', phase: 'loading', exitCode: 1 });
    expect(report.cause).toMatch(cause);
    expect(report.cause).not.toContain('/');
    expect(certain).toBe(true);
  });
});

test('a run past its time limit ends the engine', async () => {
  const engine = await engineOf(slow(200), { settings: { run_timeout: '50ms' } });
  const { report, certain } = await engine.run({ x: floats([64, 1], new Array(64).fill(1)) }).catch((e) => e);
  expect(report).toMatchObject({ phase: 'running', signal: 'SIGKILL' });
  expect(report.cause).toMatch(/run_timeout of 50 ms/);
  expect(certain).toBe(false);
  expect(await engine.exited).toBe(report);
  expect(isAlive(engine.pid)).toBe(false);
});

test('a kill from outside is reported even when nothing is running', async () => {
  const engine = await engineOf(identity());
  signal(engine.pid, 'SIGKILL');
  const report = await engine.exited;
  expect(report).toMatchObject({ phase: 'idle', signal: 'SIGKILL', slice: 'host/0' });
  expect(report.peakMemoryBytes).toBeGreaterThan(10e6);
});
