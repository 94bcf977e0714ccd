import { uint8ArrayToHex } from 'uint8array-extras';

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const strictDecoder = new TextDecoder('utf-8', { fatal: true });
const exactDecoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export const encodeText = (text: string): Uint8Array => encoder.encode(text);
export const decodeText = (bytes: Uint8Array): string => decoder.decode(bytes);
/** Drops a byte order mark, and throws on anything but UTF-8. */
export const decodeDocument = (bytes: Uint8Array): string => strictDecoder.decode(bytes);
/** Keeps a byte order mark, and throws on anything but UTF-8. */
export const decodeExactly = (bytes: Uint8Array): string => exactDecoder.decode(bytes);

export function concatBytes(parts: readonly Uint8Array[]): Uint8Array {
  if (parts.length === 1 && parts[0]) return parts[0];
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** UTF-16 shows in its byte order mark or, where the text starts with ASCII, in a zero byte. */
export function detectUtf16([first, second]: Uint8Array): 'utf-16le' | 'utf-16be' | undefined {
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  return (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : undefined;
}

export async function sha256Hex(...parts: (string | Uint8Array)[]): Promise<string> {
  const bytes = concatBytes(parts.map((part) => (typeof part === 'string' ? encodeText(part) : part)));
  return uint8ArrayToHex(
    new Uint8Array(await crypto.subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)),
  );
}
