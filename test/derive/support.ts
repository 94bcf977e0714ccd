// Small graphs with seeded weights, and the real runtime to run them on.
import { join } from 'node:path';
import { vi } from 'vitest';
import { seededRandom } from '../../bench/load.ts';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { elementCount, tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { quantiseGraph } from '../../workers/models/derive/int8/quantise.ts';
import { GraphEditor } from '../../workers/models/derive/onnx/editor.ts';
import { OnnxFile } from '../../workers/models/derive/onnx/file.ts';
import { openOnCpu } from '../../workers/models/derive/onnx/watch.ts';
import { folderWith } from '../support/processes.ts';

// The source finds programs beside itself, which holds only once it is bundled.
vi.mock('../../workers/process/spawn.ts', async (original) => ({
  ...(await original()),
  programPath: (name) => new URL(`../../dist/${name}.js`, import.meta.url).pathname,
}));

export function noise(shape, seed = 1) {
  const random = seededRandom(seed);
  return Float32Array.from({ length: elementCount(shape) }, () => random() + random() - 1);
}

export const weight = (name, shape, seed = 1) => ({ name, shape, data: noise(shape, seed) });
export const floats = (shape, values = noise(shape, 7)) =>
  tensorOf('float32', shape, Float32Array.from(values));
export const numbers = (tensor) => Array.from(valuesOf('float32', tensor));

/** y = x · w, for x of [batch, 64]. */
export const linear = (w = weight('w', [64, 48]), more = {}) =>
  writeOnnx({
    inputs: [['x', 'float32', ['batch', 64]]],
    outputs: [['y', 'float32', ['batch', 48]]],
    nodes: [['MatMul', ['x', 'w'], ['y']]],
    weights: [w],
    ...more,
  });

export function relativeError(expected, got) {
  const [a, b] = [numbers(expected), numbers(got)];
  return Math.hypot(...a.map((value, at) => value - b[at])) / Math.hypot(...a);
}

/** Sessions for `graph` and for what `rewrite` makes of it, and the rewritten file. */
export async function beforeAndAfter(graph, rewrite, files = {}) {
  const folder = folderWith({ 'before.onnx': graph, ...files });
  const file = OnnxFile.read(join(folder, 'before.onnx'));
  const result = await rewrite(new GraphEditor(file), folder);
  file.write(join(folder, 'after.onnx'));
  const [before, after] = await Promise.all(
    ['before', 'after'].map((name) => openOnCpu(join(folder, `${name}.onnx`))),
  );
  return { before, after, file, result };
}

export const quantised = (graph, { samples = [], files } = {}) =>
  beforeAndAfter(graph, (editor) => quantiseGraph(editor, { samples, mayHoldNaN: true }), files);
