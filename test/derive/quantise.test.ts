// The quantiser's graphs on the real runtime, against the graphs they came from.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { graphProto, weightProto, writeOnnx } from '../../scripts/onnx-writer.ts';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { quantiseWeights } from '../../workers/models/derive/int8/weights.ts';
import { range } from '../support/loops.ts';
import { floats, linear, noise, numbers, quantised, relativeError, weight } from './support.ts';

const opsOf = ({ graph }) => graph.node.map(({ opType }) => opType);

/** The nodes for y = x · w, and the shape in which they read w. */
const forms = {
  matMul: (shape) => ({ shape, nodes: [['MatMul', ['x', 'w'], ['y']]] }),
  transposed: (shape) => ({
    shape: shape.toReversed(),
    nodes: [
      ['Identity', ['w'], ['same']],
      ['Transpose', ['same'], ['turned']],
      ['MatMul', ['x', 'turned'], ['y']],
    ],
  }),
  gemm: (shape) => ({ shape, nodes: [['Gemm', ['x', 'w', 'b'], ['y']]] }),
  gemmWithEverything: (shape) => ({
    shape: shape.toReversed(),
    nodes: [
      ['Transpose', ['x'], ['turned']],
      [
        'Gemm',
        ['turned', 'w', 'b'],
        ['y'],
        { transA: 1, transB: 1, alpha: { float: -2 }, beta: { float: 0 } },
      ],
    ],
  }),
};

test('any product stays close, and a row gives the same bits whatever shares its batch', async () => {
  const cases = fc.record({
    form: fc.constantFrom(...Object.keys(forms)),
    opset: fc.constantFrom(7, 11, 13, 17, 18, 21),
    depth: fc.integer({ min: 32, max: 130 }),
    width: fc.integer({ min: 32, max: 70 }),
    inner: fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 2 }),
    size: fc.constantFrom(1e-12, 1, 1e12),
    isCalibrated: fc.boolean(),
    seed: fc.integer({ min: 1, max: 1e6 }),
  });
  const property = fc.asyncProperty(cases, async ({ form, opset, depth, width, size, seed, ...rest }) => {
    const inner = form.startsWith('gemm') ? [] : rest.inner;
    const { shape, nodes } = forms[form]([depth, width]);
    const graph = {
      inputs: [['x', 'float32', ['batch', ...inner, depth]]],
      outputs: [['y', 'float32', ['batch', ...inner, width]]],
      nodes,
      weights: [weight('w', shape, seed), ...(form.startsWith('gemm') ? [weight('b', [width])] : [])],
    };
    const rowShape = [1, ...inner, depth];
    const samples = rest.isCalibrated
      ? range(4).map((n) => ({ x: floats(rowShape, noise(rowShape, n + 1)) }))
      : [];
    const { before, after, result } = await quantised(writeOnnx(graph, opset), { samples });
    expect(result).toBe(1);

    const row = noise(rowShape, seed + 1).map((value) => value * size);
    const alone = (await after.run({ x: floats(rowShape, row) })).y;
    expect(relativeError((await before.run({ x: floats(rowShape, row) })).y, alone)).toBeLessThan(0.02);
    const neighbour = noise(rowShape, seed + 2).map((value) => value * 1000);
    const batched = (await after.run({ x: floats(rowShape.with(0, 2), [...neighbour, ...row]) })).y;
    expect(numbers(batched).slice(numbers(alone).length)).toEqual(numbers(alone));
  });
  await fc.assert(property, { seed: 8, numRuns: 60 });
});

test('the largest inputs and weights do not saturate on this CPU', async () => {
  const data = Float32Array.from(range(64 * 48), (at) => (at % 2 ? 1 : -1));
  const { before, after } = await quantised(linear({ name: 'w', shape: [64, 48], data }));
  for (const rows of [1, 9]) {
    const x = floats([rows, 64], new Array(rows * 64).fill(1));
    expect(relativeError((await before.run({ x })).y, (await after.run({ x })).y)).toBeLessThan(0.01);
  }
});

test('no pair of weights could saturate on any CPU', () => {
  const column = fc.float32Array({
    minLength: 1,
    maxLength: 9,
    noNaN: true,
    min: -(2 ** 120),
    max: 2 ** 120,
  });
  const property = fc.property(column, (values) => {
    const { levels, scales } = quantiseWeights({ rows: values.length, columns: 1, values });
    for (const [at, level] of levels.entries()) {
      expect(Math.abs(level + (levels[at ^ 1] ?? 0)) * 255).toBeLessThan(2 ** 15);
      expect(Math.abs(level - values[at] / scales[0])).toBeLessThanOrEqual(0.5);
    }
  });
  fc.assert(property, { seed: 8, numRuns: 500 });
});

test('zeros give zeros, a NaN or an infinity spoils only its own row, and a batch may be empty', async () => {
  const { after } = await quantised(linear());
  const withOne = (value) => Array.from(noise([64])).with(37, value);
  const rows = [new Array(64).fill(0), withOne(Number.NaN), withOne(Infinity), withOne(0)];
  const y = numbers((await after.run({ x: floats([4, 64], rows.flat()) })).y);
  const [zeros, missing, infinite, plain] = range(4).map((row) => y.slice(row * 48, (row + 1) * 48));
  expect(zeros.every((value) => value === 0)).toBe(true);
  expect([missing.every(Number.isNaN), infinite.some(Number.isFinite)]).toEqual([true, false]);
  expect(plain.every(Number.isFinite)).toBe(true);
  expect((await after.run({ x: floats([0, 64]) })).y.shape).toEqual([0, 48]);
});

test('calibration makes room for a channel that dwarfs the rest', async () => {
  const w = weight('w', [64, 48]);
  w.data.fill(0.01, 0, 48);
  const inputOf = (seed) => ({
    x: floats(
      [8, 64],
      noise([8, 64], seed).map((value, at) => (at % 64 ? value : 200)),
    ),
  });
  const errors = [];
  for (const samples of [[], [1, 2, 3, 4].map(inputOf)]) {
    const { before, after } = await quantised(linear(w), { samples });
    errors.push(relativeError((await before.run(inputOf(9))).y, (await after.run(inputOf(9))).y));
  }
  expect(errors[1]).toBeLessThan(errors[0] / 3);
});

test('weights are found in an external file, a Constant node and a branch, and their floats are dropped', async () => {
  const branch = (name) => ({
    graph: graphProto({
      inputs: [],
      outputs: [[name, 'float32', ['batch', 48]]],
      nodes: [['MatMul', ['second', 'shared'], [name]]],
    }),
  });
  const external = { ...weight('w', [64, 64]), externalFile: 'w.bin' };
  const graph = linear(undefined, {
    inputs: [
      ['x', 'float32', ['batch', 64]],
      ['which', 'bool', [1]],
    ],
    weights: [external, weight('shared', [64, 48], 2)],
    nodes: [
      ['MatMul', ['x', 'w'], ['first']],
      ['Constant', [], ['inline'], { value: { tensor: weightProto(weight('', [64, 64], 3)) } }],
      ['MatMul', ['first', 'inline'], ['second']],
      ['If', ['which'], ['y'], { then_branch: branch('a'), else_branch: branch('b') }],
    ],
  });
  const { before, after, result, file } = await quantised(graph, { files: { 'w.bin': external.data } });
  expect(result).toBe(4);
  expect(opsOf(file)).not.toContain('Constant');
  expect(file.graph.initializer.filter(({ name }) => ['w', 'shared'].includes(name))).toEqual([]);
  for (const which of [0, 1]) {
    const feeds = { x: floats([3, 64]), which: tensorOf('bool', [1], Uint8Array.of(which)) };
    expect(relativeError((await before.run(feeds)).y, (await after.run(feeds)).y)).toBeLessThan(0.03);
  }
});

test('weights that int8 cannot hold stay as they are', async () => {
  const w = weight('w', [64, 48]);
  w.data[5] = -Infinity;
  expect((await quantised(linear(w))).result).toBe(0);
});

test.each([
  [Math.SQRT2, true],
  [2, false],
])('x · (1 + erf(x / %d)) / 2 is taken for GELU: %s', async (divisor, isGelu) => {
  const scalar = (name, value) => ({ name, shape: [], data: Float32Array.of(value) });
  const graph = linear(undefined, {
    weights: [weight('w', [64, 48]), scalar('divisor', divisor), scalar('one', 1), scalar('half', 0.5)],
    nodes: [
      ['Div', ['x', 'divisor'], ['scaled']],
      ['Erf', ['scaled'], ['erf']],
      ['Add', ['erf', 'one'], ['sum']],
      ['Mul', ['x', 'sum'], ['double']],
      ['Mul', ['double', 'half'], ['active']],
      ['MatMul', ['active', 'w'], ['y']],
    ],
  });
  const { before, after, file } = await quantised(graph);
  expect(opsOf(file).includes('FastGelu')).toBe(isGelu);
  const x = floats([3, 64]);
  expect(relativeError((await before.run({ x })).y, (await after.run({ x })).y)).toBeLessThan(0.02);
});
