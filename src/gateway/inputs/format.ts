import { decodeText } from '../../core/bytes.ts';
import type { ModelEntry } from '../../core/catalogue.ts';
import { charsetIn } from '../../core/charset.ts';
import { SluiceError } from '../../core/errors.ts';
import { parseJson } from '../../core/json.ts';
import { quote } from '../../core/text.ts';

export interface BodyInput {
  format: 'json' | 'raw';
  payload: Uint8Array;
}

function holdsJson(body: Uint8Array): boolean {
  try {
    return parseJson(body) !== null;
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
  const looksLikeJson = /^(\{|\[\s*["{[])/.test(opening);
  return looksLikeJson && (!/^text\//i.test(contentType) || holdsJson(body)) ? 'json' : 'raw';
}

const OTHER_FORMATS =
  /^(text\/(csv|tab-separated-values)|multipart\/|application\/(x-|vnd\.apache\.)?(npy|npz|ndjson|jsonl|parquet|arrow|msgpack|protobuf|cbor|g?zip))/i;
const URLENCODED = /^application\/x-www-form-urlencoded/i;
/** Fields with nothing that a form would have escaped, and a sign of being one beyond the first "=". */
const isEscapedForm = (text: string) =>
  /^[\w.[\]-]+=[\w.~*%+&=-]*$/.test(text) && /%[\da-f]{2}|[&+]/i.test(text);

/** What a raw body declares itself to be, where that is not one text or one file. */
export function otherFormatOf(body: Uint8Array, contentType: string): string | undefined {
  if (OTHER_FORMATS.test(contentType))
    return `${quote(contentType)}. Send JSON, or run the file through \`sluice predict\``;
  if (!URLENCODED.test(contentType)) return undefined;
  const opening = decodeText(body.subarray(0, 4096));
  if (isEscapedForm(opening))
    return "a form that does not start with the model's input. Put that field first, or send text as text/plain";
  const isRecoded = charsetIn(contentType) !== undefined && /[^\t-~]/.test(opening);
  return isRecoded ? 'a form with a charset and no fields. Send text as text/plain' : undefined;
}

/** A built-in task would take the whole of it for one text. The user's own code gets it as it came. */
export function refuseMisreading(
  { format, payload }: BodyInput,
  contentType: string,
  { task }: ModelEntry,
): void {
  const got = format === 'raw' && task !== 'custom' && otherFormatOf(payload, contentType);
  if (!got) return;
  throw new SluiceError(
    'unsupported_media_type',
    `Content-Type: expected JSON, plain text or a file that the model takes, got ${got}.`,
  );
}

/** How many of the bytes `formatOf` may have to parse. */
export const bytesToTellFormat = (body: Uint8Array, contentType: string): number =>
  /^text\//i.test(contentType) ? body.length : 0;

export function inputOfBody(contentType: string, body: Uint8Array): BodyInput {
  return { format: formatOf(body, contentType), payload: body };
}
