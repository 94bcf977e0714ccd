import { invalidInput } from '../errors.ts';
import type { Json } from '../json.ts';
import { describe } from '../text.ts';
import { readFields } from './fields.ts';

/** `{"image": a data URI or a URL}`. */
export function readImageInput(input: Json): string {
  const { image } = readFields(input, ['image']);
  if (typeof image === 'string' && /^(data:|https?:\/\/)/i.test(image)) return image;
  throw invalidInput('input.image', 'a data URI or an http(s) URL', describe(image));
}
