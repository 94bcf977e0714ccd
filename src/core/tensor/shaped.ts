// A tensor whose shape is stated beside its values.
import { invalidInput } from '../errors.ts';
import type { Json } from '../json.ts';
import { tensorFromJson } from './from-json.ts';
import { type DataType, elementCount, formatShape, type Tensor } from './tensor.ts';

/** No bytes vouch for the other dimensions of an empty tensor, yet loops run over them. */
const EMPTY_EXTENT_MAX = 2 ** 20;

export function checkExtent(shape: number[], field: string): void {
  if (shape.includes(0) && elementCount(shape.filter((dim) => dim > 0)) > EMPTY_EXTENT_MAX) {
    const expected = `an empty tensor's other dimensions to span at most ${EMPTY_EXTENT_MAX} elements`;
    throw invalidInput(`${field}.shape`, expected, formatShape(shape));
  }
}

export function shapedTensor(type: DataType, shape: number[], data: Json[], field: string): Tensor {
  const tensor = tensorFromJson(data, type, `${field}.data`);
  const count = elementCount(shape);
  const fits = tensor.shape.length === 1 ? tensor.shape[0] === count : `${tensor.shape}` === `${shape}`;
  if (fits) return { ...tensor, shape };
  const expected = `${count} values for the shape ${formatShape(shape)}, flat or nested like it`;
  throw invalidInput(`${field}.data`, expected, `the shape ${formatShape(tensor.shape)}`);
}
