import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { engineOf, failedLoad } from './support.ts';

const WIDTH = 256;
const FROM_HUB = { settings: { source: 'hf:owner/model' } };
const feeds = { x: tensorOf('int64', [3], BigInt64Array.of(0n, 17n, 255n)) };

function weights(name, shape, seed) {
  const data = Float32Array.from({ length: WIDTH * WIDTH }, (_, index) => Math.sin(index * seed));
  return { name, shape, data };
}

/** A table, a product, a sum and a convolution. The names' lengths put their bytes at unaligned offsets. */
const graph = writeOnnx({
  inputs: [['x', 'int64', ['batch']]],
  outputs: [['y', 'float32', [1, WIDTH, 3, WIDTH]]],
  weights: [
    weights('a', [WIDTH, WIDTH], 1),
    weights('bb', [WIDTH, WIDTH], 2),
    weights('ccc', [1, WIDTH, 1, WIDTH], 3),
    weights('dddd', [WIDTH, WIDTH, 1, 1], 4),
  ],
  nodes: [
    ['Gather', ['a', 'x'], ['rows']],
    ['MatMul', ['rows', 'bb'], ['product']],
    ['Add', ['product', 'ccc'], ['sum']],
    ['Conv', ['sum', 'dddd'], ['y']],
  ],
});

const bytesFrom = async (engine) => Buffer.from((await engine.run(feeds)).y.bytes);

test('a graph from the hub is mapped and gives the same bits, and a local one can be overwritten', async () => {
  const [mapped, copied] = await Promise.all([engineOf(graph, FROM_HUB), engineOf(graph)]);
  writeFileSync(join(copied.folder, 'model.onnx'), '');
  expect((await bytesFrom(mapped)).equals(await bytesFrom(copied))).toBe(true);
  if (process.platform === 'linux') {
    expect(readFileSync(`/proc/${mapped.pid}/maps`, 'utf8')).toContain('model.onnx');
  }
});

test('a damaged graph from the hub is explained as any other is', async () => {
  const cut = graph.subarray(0, graph.length / 2);
  const [mapped, copied] = await Promise.all([failedLoad(cut, FROM_HUB), failedLoad(cut)]);
  expect(mapped.report.fix).toBe(copied.report.fix);
});
