import { writeOnnx } from '../../scripts/onnx-writer.ts';

export const json = JSON.stringify;

/** A graph whose one weight lies in `externalFile`. */
export const withExternalData = (externalFile) =>
  writeOnnx({
    inputs: [['x', 'float32', ['batch', 1]]],
    outputs: [['y', 'float32', ['batch', 1]]],
    weights: [
      { name: 'inside', shape: [10_000], data: new Float32Array(10_000) },
      { name: 'outside', shape: [1], data: new Float32Array(1), externalFile },
    ],
    nodes: [['Add', ['x', 'outside'], ['y']]],
  });
