// Does a handler's CPU work hide behind the engine's? The engine sleeps, as one that waits on an accelerator does.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pythonWith } from '../../test/support/python.ts';
import { startSluice } from '../../test/support/sluice.ts';

/** A run takes `runMs` however full its batch is, and the handler takes two thirds of that for a full one. */
const CASES = [
  { rows: 16, runMs: 96 },
  { rows: 1, runMs: 30 },
];
const CALLERS = 128;
const WARM_UP_MS = 1000;
const TARGET = 0.9;

const model = (runMs) => `
import time
from pathlib import Path

INPUTS = {"x": ("float32", ["batch", 1])}
OUTPUTS = {"y": ("float32", ["batch", 1])}
runs = Path(__file__).with_name("runs.txt").open("a", buffering=1)

def predict(inputs):
    start, rows = time.time(), len(inputs["x"])
    time.sleep(${runMs / 1000})
    print(start * 1000, time.time() * 1000, rows, file=runs)
    return {"y": inputs["x"]}
`;

// It counts CPU time, so time spent waiting for a core does not pass for work.
const handler = (jobMs) => `
function burn(ms) {
  const before = process.cpuUsage();
  for (let used = 0; used < ms * 1000; ) {
    const { user, system } = process.cpuUsage(before);
    used = user + system;
  }
}
export default {
  prepare(input) {
    burn(${jobMs * 0.75});
    return { tensors: { x: { shape: [1, 1], data: [input.x] } } };
  },
  finish({ y }) {
    burn(${jobMs * 0.25});
    return y.data[0];
  },
};
`;

async function measure({ rows, runMs }, seconds) {
  const sluice = await startSluice('serve', {
    files: { 'model.py': model(runMs), 'handler.mjs': handler((runMs * 2) / 3 / rows) },
    config: {
      slices: { count: 1, cores_each: 1 },
      models: {
        sleeper: {
          source: './model.py',
          handler: './handler.mjs',
          python: await pythonWith('numpy'),
          max_batch: rows,
        },
      },
    },
  });
  await sluice.predict('sleeper', { x: 0 });

  const from = Date.now() + WARM_UP_MS;
  const to = from + seconds * 1000;
  let wrong = 0;
  async function caller(_, x) {
    while (Date.now() < to) if ((await sluice.predict('sleeper', { x })).body !== x) wrong++;
  }
  await Promise.all(Array.from({ length: CALLERS }, caller));
  await sluice.stop();

  const runs = readFileSync(join(sluice.folder, 'runs.txt'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' ').map(Number))
    .filter(([start, end]) => end > from && start < to);
  const busyMs = runs.reduce((sum, [start, end]) => sum + Math.min(end, to) - Math.max(start, from), 0);
  const jobs = runs.reduce((sum, [, , count]) => sum + count, 0);
  return { busy: busyMs / (to - from), meanBatch: jobs / runs.length, perSecond: jobs / seconds, wrong };
}

export default async function run({ seconds = 15 } = {}) {
  const results = [];
  for (const scenario of CASES) results.push({ ...scenario, ...(await measure(scenario, seconds)) });
  console.table(
    results.map(({ rows, runMs, busy, meanBatch, perSecond, wrong }) => ({
      'run (ms)': runMs,
      max_batch: rows,
      'mean batch': Number(meanBatch.toFixed(1)),
      'jobs/s': Math.round(perSecond),
      'engine busy (%)': Number((busy * 100).toFixed(1)),
      wrong,
    })),
  );
  console.log(`Target: ${TARGET * 100}% busy, on batches that full. With no overlap it would be 60%.`);
  // Half-empty batches would keep this engine busy too.
  return results.every(
    ({ rows, busy, meanBatch, wrong }) => busy >= TARGET && meanBatch >= rows * TARGET && wrong === 0,
  );
}
