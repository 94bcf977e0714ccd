import { decodeText } from '../bytes.ts';
import { RawJson, stringifyNumber } from '../json.ts';
import { limits } from '../limits.ts';
import { fromHalf, shortenFloat32, writeFraction } from './floats.ts';
import { resultTooLarge } from './result-size.ts';
import { elementCount, formatShape, stringsOf, type Tensor, valuesOf } from './tensor.ts';

const COMMA = 44;
/** More than the longest text of a double, with its comma. */
const NUMBER_BYTES_MAX = 32;
/** Items encoded between two looks at the bound, so that a result far past it is never built. */
const BLOCK = 65_536;
const scratch = new Uint8Array(16_384);

/** Written as bytes, since a string for each value would cost more than finding its digits. */
function float32List(values: Float32Array, start: number, end: number): string {
  let list = '';
  let at = 0;
  for (let index = start; index < end; index++) {
    if (at > scratch.length - NUMBER_BYTES_MAX) {
      list += decodeText(scratch.subarray(0, at));
      at = 0;
    }
    if (index > start) scratch[at++] = COMMA;
    const value = values[index] ?? 0;
    const fractionEnd = writeFraction(value, scratch, at);
    if (fractionEnd >= 0) at = fractionEnd;
    else for (const sign of stringifyNumber(shortenFloat32(value))) scratch[at++] = sign.charCodeAt(0);
  }
  return list + decodeText(scratch.subarray(0, at));
}

/** Gives a span of the tensor's elements, with commas between them. */
function listerOf(tensor: Tensor): (start: number, end: number) => string {
  const { type } = tensor;
  if (type === 'string') {
    const strings = stringsOf(tensor);
    return (start, end) => JSON.stringify(strings.slice(start, end)).slice(1, -1);
  }
  if (type === 'float32') {
    const values = valuesOf('float32', tensor);
    return (start, end) => float32List(values, start, end);
  }
  const values = valuesOf(type, tensor);
  const textOf = (value: number | bigint | undefined) => {
    if (typeof value !== 'number') return String(value);
    if (type === 'bool') return value ? 'true' : 'false';
    return stringifyNumber(type === 'float16' ? fromHalf(value) : value);
  };
  return (start, end) => {
    const texts = new Array<string>(end - start);
    for (let index = start; index < end; index++) texts[index - start] = textOf(values[index]);
    return texts.join(',');
  };
}

/** Each value takes a digit and a comma, and each list two brackets, even an empty one. */
function leastLength(shape: number[]): number {
  return shape.reduceRight((inner, length) => 1 + Math.max(1, length * (inner + 1)), 1);
}

/** What is left of a result's bound. The tensors of one result share it. */
export type JsonBudget = { length: number };
export const newJsonBudget = (): JsonBudget => ({ length: limits.resultBytesMax });

const tooLarge = ({ shape }: Tensor) =>
  resultTooLarge(`too long as JSON, with a tensor of shape ${formatShape(shape)}`);

export function spendJson(budget: JsonBudget, length: number, on: Tensor): void {
  budget.length -= length;
  if (budget.length < 0) throw tooLarge(on);
}

/** Nested lists in the tensor's shape. Every value reads back to the same bits. Throws `result_too_large`. */
export function tensorToJson(tensor: Tensor, budget = newJsonBudget()): RawJson {
  if (leastLength(tensor.shape) > budget.length) throw tooLarge(tensor);
  const list = listerOf(tensor);
  const spend = (length: number) => spendJson(budget, length, tensor);
  const nest = (axis: number, start: number): string => {
    const length = tensor.shape[axis] ?? 0;
    const isInnermost = axis === tensor.shape.length - 1;
    const stride = elementCount(tensor.shape.slice(axis + 1));
    let text = '';
    for (let from = 0; from < length; from += BLOCK) {
      const count = Math.min(BLOCK, length - from);
      const block = isInnermost
        ? list(start + from, start + from + count)
        : Array.from({ length: count }, (_, index) => nest(axis + 1, start + (from + index) * stride)).join(
            ',',
          );
      spend(isInnermost ? block.length : count - 1);
      text += from === 0 ? block : `,${block}`;
    }
    spend(2);
    return `[${text}]`;
  };
  return new RawJson(tensor.shape.length === 0 ? list(0, 1) : nest(0, 0));
}
