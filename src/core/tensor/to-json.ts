import { RawJson, stringifyNumber } from '../json.ts';
import { fractionText, fromHalf, shortenFloat32 } from './floats.ts';
import { elementCount, stringsOf, type Tensor, valuesOf } from './tensor.ts';

function elementTexts(tensor: Tensor): string[] {
  const { type } = tensor;
  if (type === 'string') return stringsOf(tensor).map((text) => JSON.stringify(text));
  const values = valuesOf(type, tensor);
  const texts = new Array<string>(values.length);
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== 'number') texts[index] = String(value);
    else if (type === 'float32') texts[index] = fractionText(value) ?? stringifyNumber(shortenFloat32(value));
    else if (type === 'bool') texts[index] = value ? 'true' : 'false';
    else texts[index] = stringifyNumber(type === 'float16' ? fromHalf(value) : value);
  }
  return texts;
}

/** Nested lists in the tensor's shape. Every value reads back to the same bits. */
export function tensorToJson(tensor: Tensor): RawJson {
  const texts = elementTexts(tensor);
  const nest = (shape: number[], start: number): string => {
    const [length, ...inner] = shape;
    if (length === undefined) return texts[start] ?? 'null';
    if (inner.length === 0) return `[${texts.slice(start, start + length).join(',')}]`;
    const stride = elementCount(inner);
    return `[${Array.from({ length }, (_, index) => nest(inner, start + index * stride)).join(',')}]`;
  };
  return new RawJson(nest(tensor.shape, 0));
}
