import { fromHalf } from '../../../src/core/tensor/floats.ts';
import { type Tensor, valuesOf } from '../../../src/core/tensor/tensor.ts';

/** An output's values at single precision. It may be a view of the tensor's own bytes. */
export function floatsOf(tensor: Tensor | undefined): Float32Array {
  if (tensor?.type === 'float32') return valuesOf('float32', tensor);
  if (tensor?.type === 'float16') return Float32Array.from(valuesOf('float16', tensor), fromHalf);
  if (tensor?.type === 'float64') return Float32Array.from(valuesOf('float64', tensor));
  throw new Error(`The model's output should hold floats, but it is ${tensor?.type ?? 'missing'}.`);
}
