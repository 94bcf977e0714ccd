import { isJsonObject, type Json, parseJson } from '../../src/core/json.ts';
import { fromHalf } from '../../src/core/tensor/floats.ts';
import { stringsOf, type Tensor, type Tensors, valuesOf } from '../../src/core/tensor/tensor.ts';

/** How far a batched answer may be from the lone one, as a share of the answer's largest value. */
const TOLERANCE = { float16: 1e-2, float32: 1e-3, float64: 1e-3 };

function areClose(a: ArrayLike<number>, b: ArrayLike<number>, tolerance: number): boolean {
  let largest = 0;
  let difference = 0;
  for (let index = 0; index < a.length; index++) {
    const [x = 0, y = 0] = [a[index], b[index]];
    if (Number.isFinite(x)) largest = Math.max(largest, Math.abs(x));
    if (!Object.is(x, y)) difference = Math.max(difference, Math.abs(x - y));
  }
  return a.length === b.length && difference <= tolerance * largest;
}

/** The value with its fractions taken out into `fractions`, so that only those are compared loosely. */
function outline(value: Json, fractions: number[]): unknown {
  if (Array.isArray(value)) return value.map((item) => outline(item, fractions));
  if (isJsonObject(value)) return Object.entries(value).map(([key, item]) => [key, outline(item, fractions)]);
  if (typeof value !== 'number' || Number.isInteger(value)) return String(value);
  return fractions.push(value);
}

function isSameJson(a: string, b: string): boolean {
  const [ours, theirs]: [number[], number[]] = [[], []];
  const sameOutline =
    JSON.stringify(outline(parseJson(a), ours)) === JSON.stringify(outline(parseJson(b), theirs));
  return sameOutline && areClose(ours, theirs, TOLERANCE.float32);
}

function isSameTensor(a: Tensor, b: Tensor | undefined, holdsJson: boolean): boolean {
  if (!b || a.type !== b.type || String(a.shape) !== String(b.shape)) return false;
  if (Buffer.compare(a.bytes, b.bytes) === 0) return true;
  const { type } = a;
  if (type === 'float32' || type === 'float64')
    return areClose(valuesOf(type, a), valuesOf(type, b), TOLERANCE[type]);
  if (type === 'float16') {
    const [x, y] = [a, b].map((tensor) => Array.from(valuesOf(type, tensor), fromHalf));
    return areClose(x ?? [], y ?? [], TOLERANCE[type]);
  }
  if (type !== 'string' || !holdsJson) return false;
  const others = stringsOf(b);
  return stringsOf(a).every((text, index) => isSameJson(text, others[index] ?? 'null'));
}

/** The name of an output that differs beyond the tolerance. */
export function differingOutput(alone: Tensors, batched: Tensors, holdsJson: boolean): string | undefined {
  return Object.entries(alone).find(([name, tensor]) => !isSameTensor(tensor, batched[name], holdsJson))?.[0];
}
