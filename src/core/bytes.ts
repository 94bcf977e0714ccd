const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const strictDecoder = new TextDecoder('utf-8', { fatal: true });

export const encodeText = (text: string): Uint8Array => encoder.encode(text);
export const decodeText = (bytes: Uint8Array): string => decoder.decode(bytes);
/** Drops a byte order mark, and throws on anything but UTF-8. */
export const decodeDocument = (bytes: Uint8Array): string => strictDecoder.decode(bytes);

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

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

export async function sha256Hex(...parts: (string | Uint8Array)[]): Promise<string> {
  const bytes = concatBytes(parts.map((part) => (typeof part === 'string' ? encodeText(part) : part)));
  return toHex(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes)));
}
