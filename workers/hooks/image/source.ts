// From what a caller sent to the bytes of an image or audio file.
import { normaliseBase64 } from '../../../src/core/base64.ts';
import { messageOf, SluiceError } from '../../../src/core/errors.ts';
import { formatBytes, formatDuration } from '../../../src/core/text.ts';
import type { GuardedHttp } from '../../http/guarded-http.ts';

/** The default bound on a request's body, which a URL stands in for. */
const FETCH_BYTES_MAX = 32 * 2 ** 20;
/** A slice prepares only one batch ahead, so a slow download holds a place that another job could use. */
const FETCH_MS_MAX = 10_000;

type Medium = 'image' | 'audio';

function badFile(medium: Medium, reason: string): SluiceError {
  return new SluiceError('invalid_input', `input.${medium}: ${reason}`, { field: `input.${medium}` });
}

export const badImage = (reason: string): SluiceError => badFile('image', reason);

function readDataUri(uri: string, medium: Medium): Uint8Array {
  const header = /^data:[^,]{0,200};base64,/i.exec(uri)?.[0];
  if (!header) {
    const type = medium === 'image' ? 'image/png' : 'audio/wav';
    throw badFile(medium, `a data URI must be in base64, as in "data:${type};base64,…".`);
  }
  const digits = normaliseBase64(uri.slice(header.length));
  if (digits === undefined)
    throw badFile(medium, 'the data URI is not valid base64. In a form, write + as %2B.');
  return Buffer.from(digits, 'base64');
}

async function download(
  url: string,
  medium: Medium,
  http: GuardedHttp,
  signal: AbortSignal,
): Promise<Uint8Array> {
  const headers = { accept: `${medium}/*, */*;q=0.5`, 'user-agent': 'sluice' };
  const { statusCode, body } = await http.request(url, { method: 'GET', headers, signal });
  if (statusCode !== 200) {
    body.on('error', () => {}).destroy();
    const advice =
      statusCode >= 300 && statusCode < 400 ? ' Redirects are not followed: give the final URL.' : '';
    throw new Error(`The server answered ${statusCode}.${advice}`);
  }
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of body) {
    length += chunk.length;
    if (length > FETCH_BYTES_MAX) throw new Error(`The file is larger than ${formatBytes(FETCH_BYTES_MAX)}.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Errors never repeat the URL, since its query may hold a secret. */
export async function readSource(
  source: string | Uint8Array,
  http: GuardedHttp,
  medium: Medium = 'image',
): Promise<Uint8Array> {
  if (typeof source !== 'string') return source;
  if (/^data:/i.test(source)) return readDataUri(source, medium);
  const signal = AbortSignal.timeout(FETCH_MS_MAX);
  try {
    return await download(source, medium, http, signal);
  } catch (error) {
    const reason = signal.aborted ? `It took longer than ${formatDuration(FETCH_MS_MAX)}.` : messageOf(error);
    throw badFile(medium, `the URL could not be fetched. ${reason || 'The connection failed.'}`);
  }
}
