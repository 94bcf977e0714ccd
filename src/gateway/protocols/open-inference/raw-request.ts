// Triton's raw mode: no JSON, and the body is one row of the model's only input.
import { concatBytes } from '../../../core/bytes.ts';
import { invalidInput } from '../../../core/errors.ts';
import { arrayTypes, elementCount } from '../../../core/tensor/tensor.ts';
import type { TensorInterface } from './interface.ts';
import { binaryTensor, type Inference } from './request.ts';

export function decodeRawInference(body: Uint8Array, { inputs, maxBatch }: TensorInterface): Inference {
  const [input, another] = inputs;
  const declared = input?.shape.map((dim, axis) => (maxBatch > 0 && axis === 0 ? 1 : dim)) ?? [];
  if (!input || another || declared.filter((dim) => dim < 0).length > 1) {
    const expected = 'JSON, since raw bytes need a model of one input with at most one variable dimension';
    throw invalidInput('body', expected, 'raw bytes');
  }
  const { name, type } = input;
  const count = type === 'string' ? 1 : body.length / arrayTypes[type].BYTES_PER_ELEMENT;
  const variable = Math.ceil(count / elementCount(declared.filter((dim) => dim > 0)));
  const shape = declared.map((dim) => (dim < 0 ? variable : dim));
  const bytes =
    type === 'string' ? concatBytes([new Uint8Array(Uint32Array.of(body.length).buffer), body]) : body;
  return {
    feeds: { [name]: binaryTensor(type, shape, bytes, 'body') },
    parameters: { binary_data_output: true },
  };
}
