// Decoders skip what is not base64, which would shift or drop bytes in silence.
import { base64ToUint8Array } from 'uint8array-extras';

/** As a URL or a mail may carry it: in either alphabet, percent-escaped, or in lines. Undefined for anything else. */
export function normaliseBase64(text: string): string | undefined {
  const plain = text
    .replace(/%(2b|2f|3d|0a|0d)/gi, decodeURIComponent)
    .replace(/[\r\n]/g, '')
    .trim();
  const digits = plain.replace(/={1,2}$/, '');
  return /[^\w+/-]/.test(digits) || digits.length % 4 === 1 ? undefined : digits;
}

export function decodeBase64(text: string): Uint8Array | undefined {
  const digits = normaliseBase64(text);
  return digits === undefined ? undefined : base64ToUint8Array(digits);
}
