// `precision = "int8"` as a supervisor resolves it, with the real process that derives.
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tinyPerceptron } from '../support/graphs.ts';
import { resolved, silentLog } from '../support/hub.ts';
import { commandOf, descendantsOf, folderWith, signal, until } from '../support/processes.ts';
import { linear, noise, weight } from './support.ts';

/** `made` counts the derivations that were started. */
function hostWith(graph, { file = 'model.onnx', settings } = {}) {
  const folder = folderWith({ [file]: graph });
  const source = join(folder, file);
  const host = {
    source,
    made: 0,
    files: () => readdirSync(join(folder, 'data/derived/model/int8'), { recursive: true }),
    resolve({ onStart, ...options } = {}) {
      const info = (_, message) => message.startsWith('Deriving') && [host.made++, onStart?.()];
      const log = { ...silentLog, info };
      return resolved(
        { source, precision: 'int8', ...settings },
        { dataDir: join(folder, 'data'), log, ...options },
      );
    },
  };
  return host;
}

const deriving = () => descendantsOf(process.pid).find((pid) => commandOf(pid).includes('derive.js'));

test('it is derived once, is part of the version, and is derived again from new files', async () => {
  const host = hostWith(linear());
  const [model, twin] = await Promise.all([host.resolve(), host.resolve()]);
  expect([twin, await host.resolve(), host.made]).toEqual([model, model, 1]);
  expect(model.derived.agreement).toMatchObject({ measure: 'value', samples: 4 });
  expect(model.derived.agreement.least).toBeGreaterThan(0.98);

  const plain = await resolved({ source: host.source });
  expect(plain.derived).toBeUndefined();
  expect(plain.version).not.toBe(model.version);
  expect((await hostWith(linear()).resolve()).version).toBe(model.version);

  writeFileSync(host.source, linear(weight('w', [64, 48], 2)));
  const next = await host.resolve();
  expect([host.made, next.derived.path === model.derived.path, existsSync(model.derived.path)]).toEqual([
    2,
    false,
    true,
  ]);
});

test('a model that int8 spoils is refused with the figure, and is not derived again', async () => {
  // The one input that matters is a millionth of the size of one that does not.
  const data = new Float32Array(64 * 48).fill(1, 48, 96);
  const gain = { name: 'gain', shape: [64], data: new Float32Array(64).fill(1).fill(1e6, 0, 1) };
  const host = hostWith(
    linear(undefined, {
      weights: [{ name: 'w', shape: [64, 48], data }, gain],
      nodes: [
        ['Mul', ['x', 'gain'], ['uneven']],
        ['MatMul', ['uneven', 'w'], ['y']],
      ],
    }),
  );
  const refusal =
    /changes its answers too much: value agreement 0\.\d+ on average and 0 at least.*made up.*Remove `precision`/;
  await expect(host.resolve()).rejects.toThrow(refusal);
  await expect(host.resolve()).rejects.toThrow(refusal);
  expect([host.made, host.files().filter((file) => file.includes('.onnx'))]).toEqual([1, []]);
});

test('an example takes the place of made-up inputs', async () => {
  const host = hostWith(linear(), { settings: { example: { x: [...noise([64])] } } });
  expect((await host.resolve()).derived.agreement.samples).toBe(1);
});

test.each([
  ['a graph of small matrices', tinyPerceptron(), {}, {}, 'has nothing for int8 to quantise'],
  ['a graph that is cut off', linear().subarray(0, 5000), {}, {}, 'is cut off, or is not an ONNX graph'],
  ['Python', 'def predict(model, inputs): ...', { file: 'model.py' }, {}, 'this model is Python'],
  ['another provider', linear(), {}, { provider: 'cuda' }, 'slices.provider is "cuda"'],
  ['too little time', linear(), { settings: { load_timeout: '1ms' } }, {}, 'stopped at its load_timeout'],
])('%s is refused with the reason', async (_, graph, model, options, reason) => {
  await expect(hostWith(graph, model).resolve(options)).rejects.toThrow(reason);
});

test('a killed process is explained, an abort ends one, and neither is cached', async () => {
  const host = hostWith(linear());
  const killed = host.resolve();
  signal(await until(deriving), 'SIGKILL');
  await expect(killed).rejects.toThrow('The int8 derivation of "model" was killed from outside');

  const reload = new AbortController();
  const aborted = host.resolve({ signal: reload.signal });
  await until(deriving);
  reload.abort(new Error('Reloaded.'));
  await expect(aborted).rejects.toThrow('Reloaded.');
  expect([deriving(), host.files()]).toEqual([undefined, []]);
  expect((await host.resolve()).derived).toBeDefined();
});

test('files that change meanwhile are not cached under the old version', async () => {
  const host = hostWith(linear());
  const onStart = () => writeFileSync(host.source, linear(weight('w', [64, 48], 2)));
  await expect(host.resolve({ onStart })).rejects.toThrow('changed while it was being read');
  expect(host.files()).toEqual([]);
});
