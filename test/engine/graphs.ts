import { writeOnnx } from '../../scripts/onnx-writer.ts';

/** Copies an input named after each type to an output named `TYPE_out`. */
export const identities = (types) =>
  writeOnnx({
    inputs: types.map((type) => [type, type, ['batch', `${type}_width`]]),
    outputs: types.map((type) => [`${type}_out`, type, ['batch', `${type}_width`]]),
    nodes: types.map((type) => ['Identity', [type], [`${type}_out`]]),
  });

/** y = x + the 400 floats in `externalFile`. */
export const withExternalWeights = (externalFile = 'weights.bin') =>
  writeOnnx({
    inputs: [['x', 'float32', ['batch', 400]]],
    outputs: [['y', 'float32', ['batch', 400]]],
    nodes: [['Add', ['x', 'w'], ['y']]],
    weights: [{ name: 'w', shape: [400], data: new Float32Array(400), externalFile }],
  });
