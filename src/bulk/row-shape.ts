// A row's cells as the nested lists that a tensor input declares.
import type { Json } from '../core/json.ts';
import { elementCount, type TensorSpec } from '../core/tensor/tensor.ts';

/** The lists that one row makes, with the batch dimension left out; undefined if `count` values cannot. */
export function rowShape({ shape }: TensorSpec, count: number): number[] | undefined {
  if (!shape) return [count];
  const dims = typeof shape[0] === 'string' || shape[0] === 1 ? shape.slice(1) : shape;
  const fixed = dims.filter((dim) => typeof dim === 'number');
  const sizes = dims.map((dim) => (typeof dim === 'number' ? dim : Math.floor(count / elementCount(fixed))));
  return dims.length - fixed.length <= 1 && elementCount(sizes) === count ? sizes : undefined;
}

export function nest(values: Json[], [length, ...inner]: number[]): Json {
  if (length === undefined) return values[0] ?? null;
  if (inner.length === 0) return values;
  const step = values.length / length;
  return Array.from({ length }, (_, index) => nest(values.slice(index * step, (index + 1) * step), inner));
}
