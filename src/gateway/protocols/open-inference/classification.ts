// Triton's classification extension: an output's highest values, as "value:index".
import { invalidInput } from '../../../core/errors.ts';
import { fromHalf } from '../../../core/tensor/floats.ts';
import { elementCount, stringTensor, type Tensor, valuesOf } from '../../../core/tensor/tensor.ts';

/** With `isBatched` each row is ranked alone; otherwise the whole tensor is one ranking. */
export function classify(tensor: Tensor, count: number, isBatched: boolean, field: string): Tensor {
  const { type, shape } = tensor;
  if (type === 'string') throw invalidInput(field, 'a numeric output to classify', 'BYTES');
  const stored = valuesOf(type, tensor);
  const valueAt = (index: number) => {
    const value = stored[index] ?? Number.NaN;
    return type === 'float16' ? fromHalf(Number(value)) : value;
  };
  const spell = (value: number | bigint) => (type.startsWith('float') ? Number(value).toFixed(6) : value);
  const rankOf = (index: number) => (Number.isNaN(valueAt(index)) ? -Infinity : Number(valueAt(index)));

  const rows = isBatched ? shape.slice(0, 1) : [];
  const width = elementCount(shape.slice(rows.length));
  const classesFrom = (start: number) =>
    Array.from({ length: width }, (_, index) => index)
      .sort((a, b) => rankOf(start + b) - rankOf(start + a))
      .slice(0, count)
      .map((index) => `${spell(valueAt(start + index))}:${index}`);
  const classes = Array.from({ length: elementCount(rows) }, (_, row) => classesFrom(row * width));
  return stringTensor([...rows, Math.min(count, width)], classes.flat());
}
