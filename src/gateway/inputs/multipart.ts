import { decodeBase64 } from '../../core/base64.ts';
import { decodeText } from '../../core/bytes.ts';
import { invalidInput, messageOf, SluiceError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { FileInput } from './file-input.ts';

export interface Field extends FileInput {
  name: string;
  /** Set for a file. */
  filename?: string;
}

/** Room for a reranker's documents, and few enough that parsing holds nobody up. */
export const FIELDS_MAX = 4096;

export const tooManyFields = () => invalidInput('body', `at most ${FIELDS_MAX} fields`, 'more');

export const isMultipart = (contentType: string) => /^multipart\/form-data/i.test(contentType);

/** Parts keep their own bytes and headers, which `Response.formData` would drop or read as UTF-8. */
async function parseParts(contentType: string, body: Uint8Array) {
  const { parseMultipart, MaxPartsExceededError } = await import('@remix-run/multipart-parser');
  const boundary = /boundary="?([^";]+)/i.exec(contentType)?.[1]?.trim();
  try {
    if (!isMultipart(contentType) || !boundary) throw new Error('It has no boundary');
    const parts = parseMultipart(body, { boundary, maxParts: FIELDS_MAX, maxFileSize: body.length });
    return Array.from(parts, ({ name, filename, headers, bytes }) => {
      if (name === undefined) throw new Error('A part has no name');
      return { name, filename, headers, bytes };
    });
  } catch (error) {
    if (error instanceof MaxPartsExceededError) throw tooManyFields();
    throw new SluiceError(
      'malformed_request',
      `The body is not valid multipart/form-data. ${messageOf(error)}.`,
    );
  }
}

function contentOf(bytes: Uint8Array, headers: Record<string, string | undefined>, name: string): Uint8Array {
  const { 'content-encoding': compression = 'identity', 'content-transfer-encoding': transfer = 'binary' } =
    headers;
  const refuse = (header: string, expected: string, got: string) =>
    new SluiceError(
      'unsupported_media_type',
      `${header} of the part ${quote(name)}: expected ${expected}, got ${quote(got)}.`,
    );
  if (!/^identity$/i.test(compression))
    throw refuse('Content-Encoding', 'none (compress the whole body instead)', compression);
  if (/^(7bit|8bit|binary)$/i.test(transfer)) return bytes;
  if (!/^base64$/i.test(transfer)) throw refuse('Content-Transfer-Encoding', 'binary or base64', transfer);
  const decoded = decodeBase64(decodeText(bytes));
  if (!decoded) throw new SluiceError('malformed_request', `The part ${quote(name)} is not valid base64.`);
  return decoded;
}

export async function readMultipart(contentType: string, body: Uint8Array): Promise<Field[]> {
  return (await parseParts(contentType, body)).map(({ name, filename, headers, bytes }) => ({
    name,
    filename,
    // RFC 7578's default.
    contentType: headers['content-type']?.toLowerCase() ?? (filename === undefined ? '' : 'text/plain'),
    content: contentOf(bytes, headers, name),
  }));
}
