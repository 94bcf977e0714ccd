import { invalidInput } from '../errors.ts';
import type { Json } from '../json.ts';
import { describe } from '../text.ts';
import { readFields } from './fields.ts';

export function readMediaSource(value: Json | undefined, medium: 'image' | 'audio'): string {
  if (typeof value === 'string' && /^(data:|https?:\/\/)/i.test(value)) return value;
  throw invalidInput(`input.${medium}`, 'a data URI or an http(s) URL', describe(value));
}

/** `{"image": a data URI or a URL}`. */
export const readImageInput = (input: Json): string =>
  readMediaSource(readFields(input, ['image']).image, 'image');
