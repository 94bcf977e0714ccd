import { invalidInput } from '../errors.ts';
import type { Json } from '../json.ts';
import { limits } from '../limits.ts';
import { describe } from '../text.ts';
import { readFields } from './fields.ts';

function readText(value: Json | undefined, field: string): string {
  if (typeof value !== 'string') throw invalidInput(field, 'a string', describe(value));
  if (!/\S/.test(value))
    throw invalidInput(field, 'some text', value ? 'only white space' : 'an empty string');
  return value;
}

function readTextList(value: Json | undefined, field: string): string[] {
  if (!Array.isArray(value) || value.length === 0 || value.length > limits.itemsPerJobMax) {
    throw invalidInput(field, `a list of 1 to ${limits.itemsPerJobMax} strings`, describe(value));
  }
  return value.map((item, index) => readText(item, `${field}[${index}]`));
}

/** `{"text": "…"}` or `{"text": ["…", …]}`, for embedding and classification. */
export function readTextInput(input: Json): { texts: string[]; single: boolean } {
  const { text } = readFields(input, ['text']);
  return Array.isArray(text)
    ? { texts: readTextList(text, 'input.text'), single: false }
    : { texts: [readText(text, 'input.text')], single: true };
}

export function readRerankInput(input: Json): { query: string; documents: string[] } {
  const { query, documents } = readFields(input, ['query', 'documents']);
  return { query: readText(query, 'input.query'), documents: readTextList(documents, 'input.documents') };
}
