import { decodeText } from '../bytes.ts';
import { RawJson, stringifyNumber } from '../json.ts';
import { fromHalf, shortenFloat32, writeFraction } from './floats.ts';
import { elementCount, stringsOf, type Tensor, valuesOf } from './tensor.ts';

const COMMA = 44;
/** More than the longest text of a double, with its comma. */
const NUMBER_BYTES_MAX = 32;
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

function elementTexts(tensor: Tensor): string[] {
  const { type } = tensor;
  if (type === 'string') return stringsOf(tensor).map((text) => JSON.stringify(text));
  const values = valuesOf(type, tensor);
  const texts = new Array<string>(values.length);
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== 'number') texts[index] = String(value);
    else if (type === 'bool') texts[index] = value ? 'true' : 'false';
    else texts[index] = stringifyNumber(type === 'float16' ? fromHalf(value) : value);
  }
  return texts;
}

/** Gives a span of the tensor's elements, with commas between them. */
function listerOf(tensor: Tensor): (start: number, end: number) => string {
  if (tensor.type === 'float32') {
    const values = valuesOf('float32', tensor);
    return (start, end) => float32List(values, start, end);
  }
  const texts = elementTexts(tensor);
  return (start, end) => texts.slice(start, end).join(',');
}

/** Nested lists in the tensor's shape. Every value reads back to the same bits. */
export function tensorToJson(tensor: Tensor): RawJson {
  const list = listerOf(tensor);
  const nest = (shape: number[], start: number): string => {
    const [length, ...inner] = shape;
    if (length === undefined) return list(start, start + 1);
    if (inner.length === 0) return `[${list(start, start + length)}]`;
    const stride = elementCount(inner);
    return `[${Array.from({ length }, (_, index) => nest(inner, start + index * stride)).join(',')}]`;
  };
  return new RawJson(nest(tensor.shape, 0));
}
