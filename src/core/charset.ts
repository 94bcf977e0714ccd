// Text in the charset that its Content-Type declares, as UTF-8, which is all that the rest of Sluice reads.
import { decodeText, detectUtf16, encodeText } from './bytes.ts';
import { SluiceError } from './errors.ts';
import { quote } from './text.ts';

const TEXT_TYPE = /^\s*(text\/|[^;]*[/+-](json|jsonl|jsonlines|ndjson|xml)\s*;)/i;

/** Undefined for UTF-8 under any of its names, for ASCII, which is part of it, and for the `file` command's "binary". */
export function charsetIn(contentType: string): string | undefined {
  const charset = /;\s*charset\s*=\s*["']?([^"';,\s]+)/i.exec(contentType)?.[1];
  return charset && !/^(utf[-_]?8([-_]sig|mb[34])?|cp65001|(us[-_])?ascii|binary)$/i.test(charset)
    ? charset
    : undefined;
}

/** Some clients add a charset to every type, an image's too, where it means nothing. */
export const textCharsetIn = (contentType: string): string | undefined =>
  TEXT_TYPE.test(contentType) ? charsetIn(contentType) : undefined;

function decoderOf(charset: string, bytes: Uint8Array) {
  // A byte order mark outranks the label, as in a browser. "UTF-16" itself names neither order.
  // So does the opening of a JSON object, which in UTF-16 would have zeros in it.
  const opening = decodeText(bytes.subarray(0, 64));
  const isUtf8 =
    opening.startsWith('\uFEFF') || (/^(utf-?16|unicode)/i.test(charset) && /^\s*\{\s*"/.test(opening));
  const order = /^(utf-?16|unicode)$/i.test(charset) && detectUtf16(bytes);
  try {
    return new TextDecoder(isUtf8 ? 'utf-8' : order || charset.replace(/^latin[-_]/i, 'latin'), {
      fatal: true,
    });
  } catch {
    // Plain ASCII reads alike in every other charset but those that escape within it.
    if (!/^(utf-?7|hz|unicode-1-1)/i.test(charset) && /^[\t\n\r -~]*$/.test(decodeText(bytes)))
      return new TextDecoder();
    const message = `charset: expected one such as utf-8, utf-16 or windows-1252, got ${quote(charset)}. Send the text as UTF-8.`;
    throw new SluiceError('unsupported_media_type', message);
  }
}

export function toUtf8(bytes: Uint8Array, charset: string | undefined): Uint8Array {
  if (charset === undefined) return bytes;
  const decoder = decoderOf(charset, bytes);
  try {
    // Unless it streams, Node 20 reads windows-1252 as Latin-1, and so loses € and curly quotes.
    return encodeText(decoder.decode(bytes, { stream: true }) + decoder.decode());
  } catch {
    throw new SluiceError(
      'malformed_request',
      `The text is not in the charset that it declares, ${quote(charset)}.`,
    );
  }
}
