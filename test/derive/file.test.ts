import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { OnnxFile } from '../../workers/models/derive/onnx/file.ts';
import { centring } from '../support/graphs.ts';
import { folderWith } from '../support/processes.ts';
import { beforeAndAfter, floats, linear, weight } from './support.ts';

const read = (graph, files) =>
  OnnxFile.read(join(folderWith({ 'model.onnx': graph, ...files }), 'model.onnx'));

test.each([
  ['a field that the schema does not know', Buffer.concat([centring(), Buffer.from('c23e03616263', 'hex')])],
  ["scikit-learn's operators", readFileSync(new URL('../fixtures/tables/sk.onnx', import.meta.url))],
])('a graph with %s is written back byte for byte', (_, graph) => {
  const copy = join(folderWith(), 'copy.onnx');
  read(graph).write(copy);
  expect(readFileSync(copy).equals(graph)).toBe(true);
});

test('large weights move to a file beside the graph, and give the same answers', async () => {
  const { before, after, file } = await beforeAndAfter(linear(), () => {});
  expect(file.graph.initializer[0].rawData).toHaveLength(0);
  const x = floats([3, 64]);
  expect(await after.run({ x })).toEqual(await before.run({ x }));
});

test('a graph that is cut off, or is something else, says so', () => {
  const graph = linear();
  const pointer = 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n';
  for (const bytes of [
    pointer,
    ...[0, 1, 2, 9, 5000, graph.length - 30].map((end) => graph.subarray(0, end)),
  ]) {
    expect(() => read(bytes)).toThrow(/is cut off, or is not an ONNX graph.*download it again/);
  }
});

test.each([
  ['are cut short', { externalFile: 'w.bin' }],
  ["lie outside the graph's folder", { externalFile: '../w.bin' }],
  ['do not fill their shape', { data: new Float32Array(9) }],
])('weights that %s are refused', (problem, fault) => {
  const file = read(linear({ ...weight('w', [64, 48]), ...fault }), { 'w.bin': Buffer.alloc(100) });
  expect(() => file.values(file.graph.initializer[0])).toThrow(problem);
});
