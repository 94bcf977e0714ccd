// Bytes as text, with Web APIs alone.
import { invalidInput } from '../../core/errors.ts';

const strictDecoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
/** Few enough to pass as arguments, and a multiple of three, so that only the last piece is padded. */
const BASE64_STEP = 3 * 4096;

export function strictText(bytes: Uint8Array, field: string, expected = 'UTF-8 text'): string {
  try {
    return strictDecoder.decode(bytes);
  } catch {
    throw invalidInput(field, expected, 'other bytes');
  }
}

export function toBase64(bytes: Uint8Array): string {
  let text = '';
  for (let at = 0; at < bytes.length; at += BASE64_STEP) {
    text += btoa(Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + BASE64_STEP)));
  }
  return text;
}
