import { mkdirSync, readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openOnCpu } from '../../workers/models/derive/onnx/watch.ts';
import { withExternalData } from '../sources/files.ts';
import { startHub } from '../sources/mock-hub.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { floats, numbers } from './support.ts';

test("a graph loads from the hub's shared store of blobs, and keeps its version", async () => {
  const weights = Buffer.from(Float32Array.of(5).buffer);
  const hub = await startHub({ 'acme/net': { 'model.onnx': withExternalData('w.data'), 'w.data': weights } });
  const get = () =>
    resolved({ source: 'hf:acme/net' }, { environment: hub.environment, dataDir: folderWith() });
  const plain = await get();
  expect(plain.derived).toBeUndefined();

  // As huggingface_hub leaves files that came through Xet.
  const blobs = join(hub.cache, 'models--acme--net/blobs');
  for (const [at, name] of readdirSync(blobs).entries()) {
    mkdirSync(join(hub.cache, `blobs/0${at}`), { recursive: true });
    renameSync(join(blobs, name), join(hub.cache, `blobs/0${at}`, name));
    symlinkSync(`../../blobs/0${at}/${name}`, join(blobs, name));
  }
  const shared = await get();
  expect(shared.version).toBe(plain.version);
  const session = await openOnCpu(shared.derived.path);
  expect(numbers((await session.run({ x: floats([1, 1], [1]) })).y)).toEqual([6]);
});
