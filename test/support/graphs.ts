// Tiny graphs, each with one habit that a test needs.
import { writeOnnx } from '../../scripts/onnx-writer.ts';

export { tinyPerceptron } from '../../scripts/onnx-writer.ts';

const floats = (name, shape, values) => ({ name, shape, data: Float32Array.from(values) });
const longs = (name, values) => ({
  name,
  shape: [values.length],
  data: BigInt64Array.from(values.map(BigInt)),
});

function xToY(
  nodes,
  { weights = [], shape = ['batch', 'width'], outputShape = shape, type = 'float32' } = {},
) {
  return writeOnnx({ inputs: [['x', type, shape]], outputs: [['y', type, outputShape]], nodes, weights });
}

export const identity = (type = 'float32', shape = ['batch', 'width']) =>
  xToY([['Identity', ['x'], ['y']]], { type, shape });

export const plus = (amount) =>
  xToY([['Add', ['x', 'amount'], ['y']]], { weights: [floats('amount', [1], [amount])] });

/** 0 gives -Infinity and -1 gives NaN. */
export const log = () => xToY([['Log', ['x'], ['y']]]);

/** y = 10 × x for x in 0 to 9; any other index fails inside the run. */
export const gather = () =>
  writeOnnx({
    inputs: [['x', 'int64', ['batch', 1]]],
    outputs: [['y', 'float32', ['batch', 1]]],
    weights: [
      floats(
        'table',
        [10],
        Array.from({ length: 10 }, (_, index) => index * 10),
      ),
    ],
    nodes: [['Gather', ['table', 'x'], ['y']]],
  });

/** Subtracts the batch's mean, so that a row's answer depends on its neighbours. */
export const centring = () =>
  xToY([
    ['ReduceMean', ['x'], ['mean'], { axes: [0] }],
    ['Sub', ['x', 'mean'], ['y']],
  ]);

/** Keeps only the rows of [batch, 1] that are above zero. */
export const positiveRows = () =>
  xToY(
    [
      ['Greater', ['x', 'zero'], ['above']],
      ['Reshape', ['above', 'flat'], ['keep']],
      ['Compress', ['x', 'keep'], ['y'], { axis: 0 }],
    ],
    {
      shape: ['batch', 1],
      outputShape: ['kept', 1],
      weights: [floats('zero', [1], [0]), longs('flat', [-1])],
    },
  );

/** y = x for [batch, 1], after `steps` 256 × 256 matrix products a row: roughly 0.4 ms of CPU each. */
export function slow(steps) {
  const products = Array.from({ length: steps }, (_, step) => [
    'MatMul',
    [`m${step}`, 'blank'],
    [`m${step + 1}`],
  ]);
  return xToY(
    [
      ['Reshape', ['x', 'cube'], ['seed']],
      ['Add', ['seed', 'blank'], ['m0']],
      ...products,
      ['ReduceMax', [`m${steps}`], ['tall'], { axes: [1, 2] }],
      ['Reshape', ['tall', 'column'], ['zero']],
      ['Add', ['x', 'zero'], ['y']],
    ],
    {
      shape: ['batch', 1],
      weights: [
        longs('cube', [-1, 1, 1]),
        longs('column', [-1, 1]),
        floats('blank', [256, 256], new Array(65536).fill(0)),
      ],
    },
  );
}
