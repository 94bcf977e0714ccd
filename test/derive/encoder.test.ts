// The rewrites that skip tokens, in float32, where they must change nothing.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { findProducts } from '../../workers/models/derive/onnx/products.ts';
import { watchShapes } from '../../workers/models/derive/onnx/watch.ts';
import { skipUnreadTokens } from '../../workers/models/derive/rewrites/encoder.ts';
import { range } from '../support/loops.ts';
import { beforeAndAfter, relativeError, weight } from './support.ts';

const longs = (name, shape, values) => ({ name, shape, data: BigInt64Array.from(values, BigInt) });

const project = (name, perm) => [
  ['MatMul', ['embedded', `w_${name}`], [`${name}_flat`]],
  ['Reshape', [`${name}_flat`, 'split'], [`${name}_split`]],
  ['Transpose', [`${name}_split`], [name], { perm }],
];

/** One layer with two heads, whose tokens are `hidden`; `pooling` makes `y` of them. */
const encoder = (pooling) =>
  writeOnnx({
    inputs: ['input_ids', 'attention_mask'].map((name) => [name, 'int64', ['batch', 'tokens']]),
    outputs: [['y', 'float32', ['batch', 8]]],
    weights: [
      weight('table', [20, 8]),
      ...['q', 'k', 'v', 'out'].map((name, at) => weight(`w_${name}`, [8, 8], at + 2)),
      weight('gain', [8]),
      ...Object.entries({ one: 1, huge: 1e9 }).map(([name, value]) => ({
        name,
        shape: [],
        data: Float32Array.of(value),
      })),
      longs('split', [4], [0, 0, 2, 4]),
      longs('middle', [2], [1, 2]),
      ...[longs('tokens', [1], [1]), longs('last', [1], [2]), longs('first', [], [0])].filter(({ name }) =>
        pooling.some(([, inputs]) => inputs.includes(name)),
      ),
    ],
    nodes: [
      ['Gather', ['table', 'input_ids'], ['embedded']],
      ['Cast', ['attention_mask'], ['mask'], { to: 1 }],
      ['Sub', ['mask', 'one'], ['absent']],
      ['Mul', ['absent', 'huge'], ['penalty']],
      ['Unsqueeze', ['penalty', 'middle'], ['key_penalty']],
      ...project('q', [0, 2, 1, 3]),
      ...project('k', [0, 2, 3, 1]),
      ...project('v', [0, 2, 1, 3]),
      ['MatMul', ['q', 'k'], ['scores']],
      ['Add', ['scores', 'key_penalty'], ['masked']],
      ['Softmax', ['masked'], ['attention']],
      ['MatMul', ['attention', 'v'], ['heads']],
      ['Transpose', ['heads'], ['by_token'], { perm: [0, 2, 1, 3] }],
      ['Shape', ['v_flat'], ['joined']],
      ['Reshape', ['by_token', 'joined'], ['context']],
      ['MatMul', ['context', 'w_out'], ['projected']],
      ['Add', ['projected', 'embedded'], ['residual']],
      ['LayerNormalization', ['residual', 'gain'], ['hidden']],
      ...pooling,
    ],
  });

function feedsOf(lengths) {
  const longest = Math.max(...lengths);
  const tensor = (value) =>
    tensorOf(
      'int64',
      [lengths.length, longest],
      BigInt64Array.from(
        lengths.flatMap((length) => range(longest).map((at) => (at < length ? value(length + at) : 0))),
        BigInt,
      ),
    );
  return { input_ids: tensor((id) => id), attention_mask: tensor(() => 1) };
}

test.each([
  [
    'a masked sum',
    [
      ['Unsqueeze', ['mask', 'last'], ['column']],
      ['Mul', ['hidden', 'column'], ['kept']],
      ['ReduceSum', ['kept', 'tokens'], ['y'], { keepdims: 0 }],
    ],
    [13, 13, 13, 13],
  ],
  [
    'a masked maximum',
    [
      ['Unsqueeze', ['penalty', 'last'], ['column']],
      ['Add', ['hidden', 'column'], ['kept']],
      ['ReduceMax', ['kept'], ['y'], { axes: [1], keepdims: 0 }],
    ],
    [13, 13, 13, 13],
  ],
  ['the first token', [['Gather', ['hidden', 'first'], ['y'], { axis: 1 }]], [3, 13, 13, 13]],
])('with %s as its output, an encoder multiplies only the rows that matter', async (_, pooling, rows) => {
  const batch = feedsOf([4, 8, 1]);
  const { before, after, result } = await beforeAndAfter(encoder(pooling), async (graph, folder) => {
    await skipUnreadTokens(graph, [feedsOf([5]), feedsOf([2])], join(folder, 'shapes.onnx'));
    const inputs = findProducts(graph).map(({ node }) => node.input[0]);
    const [shapes] = await watchShapes(graph.file, join(folder, 'rows.onnx'), inputs, [batch]);
    return inputs.map((name) => shapes.get(name)[0]).sort((a, b) => a - b);
  });
  expect(result).toEqual(rows);
  for (const feeds of [batch, feedsOf([1]), feedsOf([6, 6])]) {
    expect(relativeError((await before.run(feeds)).y, (await after.run(feeds)).y)).toBeLessThan(1e-5);
  }
});
