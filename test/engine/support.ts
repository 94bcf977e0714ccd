// Starts real engines with no consumer around them.
import { join } from 'node:path';
import { vi } from 'vitest';
import { modelSettings } from '../../src/core/config/models.ts';
import { arrayTypes, stringsOf, stringTensor, tensorOf } from '../../src/core/tensor/tensor.ts';
import { startEngine } from '../../workers/engine/start.ts';
import { folderWith, onCleanUp } from '../support/processes.ts';

// The source finds programs beside itself, which holds only once it is bundled.
vi.mock('../../workers/process/spawn.ts', async (original) => ({
  ...(await original()),
  programPath: (name) => new URL(`../../dist/${name}.js`, import.meta.url).pathname,
}));

const plainSlice = {
  id: 'host/0',
  index: 0,
  cores: [0],
  threads: 1,
  pinned: false,
  devices: [],
  deviceEnv: 'CUDA_VISIBLE_DEVICES',
  provider: 'cpu',
  exclusive: false,
  maxModels: null,
  memoryBytes: 2 ** 32,
  memoryEnforced: false,
  cgroupMemoryBytes: null,
};

/** `source` is a graph's bytes or Python's text. The engine's `logged` holds `{message, ...fields}`. */
export async function engineOf(source, { files, settings, slice, environment, signal } = {}) {
  const runtime = typeof source === 'string' ? 'python' : 'onnx';
  const file = runtime === 'python' ? 'model.py' : 'model.onnx';
  const folder = folderWith({ [file]: source, ...files });
  const logged = [];
  const write = (fields, message) => logged.push({ ...fields, message });
  const engine = await startEngine({
    model: {
      name: 'subject',
      runtime,
      path: join(folder, file),
      folders: [folder],
      settings: modelSettings.parse({ source: file, ...settings }),
    },
    slice: { ...plainSlice, ...slice },
    environment: { ...process.env, ...environment },
    log: { debug: write, info: write, warn: write, error: write },
    signal,
  });
  onCleanUp(engine.stop);
  return { ...engine, logged, folder };
}

/** The error of a load that must fail. */
export const failedLoad = (source, options) =>
  engineOf(source, options).then(
    () => Promise.reject(new Error('It loaded.')),
    (error) => error,
  );

/** Runs a batch of JSON texts. */
export async function runJson(engine, ...texts) {
  return stringsOf((await engine.run({ input: stringTensor([texts.length], texts) })).output);
}

/** A tensor of `[1, n]` for each data type, with the values most easily damaged. */
export const edgeTensors = [
  ...Object.entries({
    bool: [0, 1],
    uint8: [0, 255],
    int8: [-128, 127],
    uint16: [0, 65535],
    int16: [-32768, 32767],
    uint32: [0, 2 ** 32 - 1],
    int32: [-(2 ** 31), 2 ** 31 - 1],
    uint64: [0n, 2n ** 64n - 1n],
    int64: [-(2n ** 63n), 2n ** 53n + 1n, 2n ** 63n - 1n],
    float16: [0x3c00, 0x0001, 0x7bff, 0xfc00, 0x7e00],
    float32: [0.1, -0, Number.NaN, Number.NEGATIVE_INFINITY],
    float64: [0.1, Number.MIN_VALUE, Number.NaN],
  }).map(([type, values]) => tensorOf(type, [1, values.length], arrayTypes[type].from(values))),
  stringTensor([1, 3], ['', 'né 猫 🦊', 'a "b"\n']),
];
export const edgeFeeds = Object.fromEntries(edgeTensors.map((tensor) => [tensor.type, tensor]));
