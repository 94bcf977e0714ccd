// Engines that die, seen through `sluice serve`.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { plus, tinyPerceptron } from '../support/graphs.ts';
import { startSluice } from '../support/sluice.ts';
import { identities, withExternalWeights } from './graphs.ts';

const PREDICT = '\ndef predict(inputs):\n    return inputs\n';
const brokenModels = {
  cut: /cut\.onnx\) is cut off/,
  short: /external weights that are cut short/,
  importer: /No module named 'torhc'/,
  crasher: /segmentation fault \(SIGSEGV\) while loading/,
  hanger: /timed out while loading.*load_timeout of 500 ms/,
  hog: /ran out of memory while loading.*memory_limit of 600 MiB/,
};

const files = {
  'importer.py': `import torhc${PREDICT}`,
  'crasher.py': `import ctypes\nctypes.string_at(0)${PREDICT}`,
  'hanger.py': `import time\ntime.sleep(600)${PREDICT}`,
  'hog.py': `held = [b"x" * 2**24 for _ in range(50)]${PREDICT}`,
  'fragile.py': `
import ctypes, json, os, time
EXAMPLES = [{"n": 1}, {"n": 2}, {"n": 3}]
def predict(inputs):
    time.sleep(0.02)
    while os.path.exists("hold"): time.sleep(0.01)
    if {"n": "raise"} in inputs: raise ValueError("not that one")
    if {"n": "crash"} in inputs:
        with open("crashes.jsonl", "a") as record: print(json.dumps(inputs), file=record)
        ctypes.string_at(0)
    return [item["n"] * 2 for item in inputs]
`,
};

let sluice;
beforeAll(async () => {
  const models = Object.fromEntries(
    Object.keys(files).map((file) => [file.slice(0, -3), { source: `./${file}` }]),
  );
  models.hanger.load_timeout = '500ms';
  sluice = await startSluice('serve', {
    ready: false,
    files: { ...files, 'short.bin': Buffer.alloc(40) },
    config: { slices: { count: 1, memory_limit: '600MiB' }, models },
    graphs: {
      sound: plus(1),
      types: identities(['float16', 'bool', 'int64', 'string']),
      cut: tinyPerceptron().subarray(0, 900),
      short: withExternalWeights('short.bin'),
      weightless: withExternalWeights('absent.bin'),
    },
  });
  await sluice.until(async () => (await sluice.predict('sound', { x: [1] })).status === 200);
});

test.each(Object.entries(brokenModels))(
  '%s is reported, while another model serves',
  async (model, cause) => {
    const [failed, sound] = await Promise.all([
      sluice.predict(model, { x: [1] }),
      sluice.predict('sound', { x: [1] }),
    ]);
    expect(sound.body).toEqual({ y: [2] });
    expect(failed.body).toMatchObject({ code: 'model_unavailable', detail: expect.stringMatching(cause) });
    expect(failed.text).not.toContain(sluice.folder);

    const report = await sluice.until(async () =>
      (await sluice.get('/v1/status')).body.deaths.find((death) => death.model === model),
    );
    expect(report).toMatchObject({
      process: 'engine',
      phase: 'loading',
      cause: expect.stringMatching(cause),
    });
    expect(sluice.output()).toMatch(cause);
  },
);

test('missing external weights are named before any engine starts', async () => {
  const cause = /absent\.bin, which is missing/;
  const { body } = await sluice.predict('weightless', { x: [1] });
  expect(body).toMatchObject({ code: 'model_unavailable', detail: expect.stringMatching(cause) });
  const { models } = (await sluice.get('/v1/status')).body;
  expect(models.find(({ name }) => name === 'weightless')).toMatchObject({
    state: 'failed',
    error: expect.stringMatching(cause),
  });
});

test('an input that raises, or kills the engine, fails alone after a bounded number of tries', async () => {
  const inputs = Array.from({ length: 40 }, (_, index) => ({ 10: 'crash', 20: 'raise' })[index] ?? index);
  expect((await sluice.predict('fragile', { n: 3 })).body).toBe(6);
  // The engine is held while the jobs queue, so that the bad ones are sure to have neighbours.
  const hold = join(sluice.folder, 'hold');
  writeFileSync(hold, '');
  const ids = [];
  for (const input of inputs) ids.push((await sluice.create('fragile', { n: input })).body.id);
  rmSync(hold);

  const jobs = await Promise.all(ids.map(sluice.finished));
  for (const [index, input] of inputs.entries()) {
    if (typeof input === 'number') expect(jobs[index].output).toBe(input * 2);
  }
  expect(jobs[10]).toMatchObject({ code: 'engine_crashed', error: expect.stringMatching(/SIGSEGV/) });
  expect(jobs[20]).toMatchObject({
    code: 'model_rejected_input',
    error: expect.stringMatching(/ValueError: not that one$/),
  });

  const crashes = readFileSync(join(sluice.folder, 'crashes.jsonl'), 'utf8')
    .trim()
    .split('\n')
    .map(JSON.parse);
  expect(crashes[0].length).toBeGreaterThan(1);
  expect(crashes.at(-1)).toEqual([{ n: 'crash' }]);
  expect(crashes.length).toBeLessThanOrEqual(4);
  expect((await sluice.predict('fragile', { n: 4 })).body).toBe(8);
});

test('float16, bool, int64 and string values make the round trip', async () => {
  const values = {
    float16: '[0.5,-65504,"NaN"]',
    bool: '[true,false]',
    int64: '[9007199254740993,-9223372036854775808,9223372036854775807]',
    string: '["","né 猫 🦊"]',
  };
  const objectOf = (suffix) =>
    `{${Object.entries(values).map(([name, list]) => `"${name}${suffix}":${list}`)}}`;
  const reply = await sluice.predict('types', objectOf(''), { 'content-type': 'application/json' });
  expect(reply.text).toBe(objectOf('_out'));
});
