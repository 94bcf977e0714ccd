// Python models that go wrong after they have loaded, seen through `sluice serve`.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startSluice } from '../support/sluice.ts';

const files = {
  'touchy.py': `
import time
EXAMPLES = [{"n": 1}, {"n": 2}]
def predict(inputs):
    time.sleep(0.02)
    if {"do": "hang"} in inputs: time.sleep(600)
    if {"do": "grow"} in inputs:
        held = [b"x" * 2**24 for _ in range(40)]
        time.sleep(600)
    return inputs
`,
  'leaky.py': `
import os, time
leaked = []
def predict(inputs):
    leaked.append(b"x" * 2**22)
    time.sleep(0.02)
    return [os.getpid()]
`,
  'doomed.py': `
import os
def predict(inputs):
    if os.path.exists("curse"): os.abort()
    return inputs
`,
};

let sluice;
beforeAll(async () => {
  const models = {
    touchy: { source: './touchy.py', run_timeout: '3s' },
    leaky: { source: './leaky.py' },
    doomed: { source: './doomed.py' },
  };
  sluice = await startSluice('serve', {
    files,
    config: { slices: { count: 1, memory_limit: '300MiB' }, models },
  });
});

const status = async () => (await sluice.get('/v1/status')).body;

test.each([
  ['hang', /run_timeout of 3 s/],
  ['grow', /ran out of memory while running/],
])('an input that makes the engine %s fails alone', async (action, cause) => {
  const inputs = Array.from({ length: 20 }, (_, n) => (n === 9 ? { do: action } : { n }));
  const replies = (await Promise.all(inputs.map((input) => sluice.predict('touchy', input)))).map(
    ({ body }) => body,
  );
  expect(replies.toSpliced(9, 1)).toEqual(inputs.toSpliced(9, 1));
  expect(replies[9]).toMatchObject({ code: 'engine_crashed', detail: expect.stringMatching(cause) });
});

test('an engine that leaks is restarted between batches, before it reaches the limit', async () => {
  const pids = new Set();
  for (let call = 0; call < 120; call++) {
    const reply = await sluice.predict('leaky', {});
    expect(reply.status).toBe(200);
    pids.add(reply.body);
  }
  expect(pids.size).toBeGreaterThan(1);
  expect((await status()).deaths.filter(({ model }) => model === 'leaky')).toEqual([]);
});

test('a model that crashes on everything is quarantined, and comes back once it is well', async () => {
  writeFileSync(join(sluice.folder, 'curse'), '');
  const replies = await Promise.all(Array.from({ length: 10 }, (_, n) => sluice.predict('doomed', { n })));
  for (const { body } of replies) expect(body.detail).toMatch(/SIGABRT/);
  expect(replies.map(({ body }) => body.detail).join()).toMatch(/quarantined/);
  expect((await sluice.predict('touchy', { n: 1 })).body).toEqual({ n: 1 });

  rmSync(join(sluice.folder, 'curse'));
  await sluice.until(async () => (await sluice.predict('doomed', { n: 1 })).status === 200);
});
