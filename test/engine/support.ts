// Starts real engines with no consumer around them.
import { join } from 'node:path';
import { vi } from 'vitest';
import { modelSettings } from '../../src/core/config/models.ts';
import { stringsOf, stringTensor } from '../../src/core/tensor/tensor.ts';
import { startEngine } from '../../workers/engine/start.ts';
import { folderWith, onCleanUp } from '../support/processes.ts';

// The source finds programs beside itself, which holds only once it is bundled.
vi.mock('../../workers/shared/spawn.ts', async (original) => ({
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
