import { decodeText } from '../../core/bytes.ts';
import { isJsonObject, parseJson } from '../../core/json.ts';

export interface BodyInput {
  format: 'json' | 'raw';
  payload: Uint8Array;
}

function holdsJsonObject(body: Uint8Array): boolean {
  try {
    return isJsonObject(parseJson(body));
  } catch {
    return false;
  }
}

/**
 * Clients mislabel bodies: curl calls everything a form, and `fetch` calls JSON plain text. Taking JSON
 * for text would give a wrong answer in silence, so a body that looks like JSON is read as JSON.
 */
export function formatOf(body: Uint8Array, contentType: string): BodyInput['format'] {
  if (/[/+]json\b/i.test(contentType)) return 'json';
  const opening = decodeText(body.subarray(0, 256)).trimStart();
  if (/^text\//i.test(contentType)) return opening.startsWith('{') && holdsJsonObject(body) ? 'json' : 'raw';
  return /^(\{|\[\s*["{[])/.test(opening) ? 'json' : 'raw';
}

/** How many of the bytes `formatOf` may have to parse. */
export const bytesToTellFormat = (body: Uint8Array, contentType: string): number =>
  /^text\//i.test(contentType) ? body.length : 0;

export function inputOfBody(contentType: string, body: Uint8Array): BodyInput {
  return { format: formatOf(body, contentType), payload: body };
}
