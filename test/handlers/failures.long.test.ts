// The failures that take a time limit to find, and handlers that never load.
import { beforeAll, expect, test } from 'vitest';
import { isAlive, until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { expectToFailAlone, files, modelWith } from './support.ts';

const broken = {
  syntax: ['export default {', /did not load.*syntax\.ts:1:16/s],
  imports: ["import 'not-installed';", /Could not resolve "not-installed"/],
  empty: ['export const other = 1;', /must export default \{ prepare, finish \}/],
  refuses: [
    'export default { load() { throw new Error("no labels"); }, prepare() {}, finish() {} };',
    /no labels/,
  ],
  example: [
    'export default { example: 1, prepare() { throw new Error("oh"); }, finish() {} };',
    /example.*oh/,
  ],
};

let sluice;
beforeAll(async () => {
  const names = Object.keys(broken);
  sluice = await startSluice('serve', {
    ready: false,
    files: { ...files, ...Object.fromEntries(names.map((name) => [`${name}.ts`, broken[name][0]])) },
    config: {
      slices: { count: 1 },
      models: {
        // Longer than a lease, so that a consumer held up by a hook would lose its jobs.
        patient: modelWith({ handler_timeout: '8s' }),
        double: modelWith({ handler_timeout: '3s', handler_memory: '200MiB' }),
        ...Object.fromEntries(names.map((name) => [name, modelWith({ handler: `./${name}.ts` })])),
      },
    },
  });
  await sluice.until(async () => (await sluice.predict('double', { x: [1] })).status === 200);
});

test.each([
  [{ before: 'hangs' }, /prepare hook was stopped at the model's handler_timeout of 3 s/],
  [{ after: 'spins' }, /finish hook was stopped/],
  [{ before: 'blocks' }, /handler_timeout/],
  [{ before: 'segfaults' }, /SIGSEGV/],
  [{ before: 'throwsLater' }, /exit code 1/],
  [{ before: 'fillsHeap' }, /ran out of memory/],
])('%j fails alone', async (misdeed, reason) => {
  await expectToFailAlone(sluice, 'double', misdeed, reason);
});

test('hooks that wait for ever are not run again', async () => {
  const stops = () => sluice.output().match(/A hook was stopped/g)?.length ?? 0;
  const before = stops();
  const replies = await Promise.all(
    [1, 2, 3].map((x) => sluice.predict('double', { x: [x], before: 'hangs' })),
  );
  expect(replies.map(({ body }) => body.code)).toEqual(Array(3).fill('handler_failed'));
  // Each is stopped once, where a rerun would have stopped it again.
  await until(() => stops() >= before + 3);
  expect(stops()).toBe(before + 3);
});

test('a hook that hogs the CPU costs no lease', async () => {
  await expectToFailAlone(sluice, 'patient', { before: 'spins' }, /handler_timeout of 8 s/);
  // Once among its neighbours and once alone. A lost lease would have run the job again.
  expect(sluice.output().match(/A hook was stopped .* of 8 s/g).length).toBeLessThanOrEqual(2);
});

test.each(Object.keys(broken))('a handler that cannot work says why: %s', async (name) => {
  const { body } = await sluice.predict(name, {});
  expect(body).toMatchObject({ code: 'model_unavailable', detail: expect.stringMatching(broken[name][1]) });
});

test('hooks processes go with their models, and with their consumer', async () => {
  for (const model of ['patient', 'double']) await sluice.predict(model, { x: [1] });
  await until(() => sluice.pidsOf('/hooks.js').length === sluice.pidsOf('engine.js').length);
  const hooks = sluice.pidsOf('/hooks.js');
  expect(hooks).not.toEqual([]);
  process.kill(sluice.pidsOf('consumer.js')[0], 'SIGKILL');
  await until(() => !hooks.some(isAlive));
});
