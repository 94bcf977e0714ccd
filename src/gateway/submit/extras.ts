// A job's `metadata` and `delay`, from a body's fields or from headers.
import { decodeExactly, encodeText } from '../../core/bytes.ts';
import { invalidInput } from '../../core/errors.ts';
import { parseJson, stringifyJson } from '../../core/json.ts';
import { limits } from '../../core/limits.ts';
import { describe, formatBytes, formatDuration } from '../../core/text.ts';
import { parseDuration } from '../../core/units.ts';

/** As JSON text. */
export function metadataOf(value: unknown, field = 'metadata'): string | undefined {
  if (value === undefined || value === null) return undefined;
  const text = stringifyJson(value);
  const { length } = encodeText(text);
  if (length <= limits.metadataBytesMax) return text;
  throw invalidInput(field, `at most ${formatBytes(limits.metadataBytesMax)} of JSON`, formatBytes(length));
}

/** Node gives a header's bytes as Latin-1, and clients send either that or UTF-8. */
function asUtf8(header: string): string {
  try {
    return /[^\0-\xff]/.test(header)
      ? header
      : decodeExactly(Uint8Array.from(header, (byte) => byte.charCodeAt(0)));
  } catch {
    return header;
  }
}

export function metadataOfHeader(header: string | undefined, field: string): string | undefined {
  // Cloudflare has already replaced whatever was not UTF-8.
  if (header?.includes('\ufffd'))
    throw invalidInput(field, 'JSON in UTF-8, or with \\u escapes', 'other bytes');
  return header === undefined ? header : metadataOf(parseJson(asUtf8(header), field), field);
}

export function delayMsOf(value: unknown, field = 'delay'): number | undefined {
  if (value === undefined || value === null) return undefined;
  const isSeconds = typeof value === 'number' || (typeof value === 'string' && /^[\d.]+$/.test(value));
  const ms = isSeconds ? Number(value) * 1000 : typeof value === 'string' ? parseDuration(value) : undefined;
  if (ms !== undefined && ms >= 0 && ms <= limits.deadlineMsMax) return ms || undefined;
  const expected = `seconds or a duration such as "1h30m", up to ${formatDuration(limits.deadlineMsMax)}`;
  throw invalidInput(field, expected, describe(value));
}
