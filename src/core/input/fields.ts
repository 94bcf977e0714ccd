import { decodeDocument } from '../bytes.ts';
import { invalidInput, SluiceError } from '../errors.ts';
import type { PayloadFormat } from '../job.ts';
import { isJsonObject, type Json, type JsonObject, parseJson } from '../json.ts';
import { clip, describe, suggest } from '../text.ts';

/** Refuses anything but an object with no names beyond `known`. */
export function readFields(input: Json, known: readonly string[], place = 'input'): JsonObject {
  if (!isJsonObject(input)) {
    throw invalidInput(
      place,
      `an object with ${known.map((name) => `"${name}"`).join(', ')}`,
      describe(input),
    );
  }
  const stray = Object.keys(input).find((name) => !known.includes(name));
  if (stray === undefined) return input;
  const field = `${place}.${clip(stray)}`;
  throw new SluiceError('invalid_input', `${field}: this model has no such input. ${suggest(stray, known)}`, {
    field,
  });
}

/** A payload as the JSON input of a text task; a raw body is the text itself. */
export function textInputOf({ format, payload }: { format: PayloadFormat; payload: Uint8Array }): Json {
  if (format === 'json') return parseJson(payload);
  if (format !== 'raw') throw invalidInput('input', 'JSON or text', format);
  try {
    return { text: decodeDocument(payload) };
  } catch {
    throw invalidInput('input', 'JSON or UTF-8 text', 'other bytes');
  }
}
