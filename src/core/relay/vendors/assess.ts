// What a call names and costs, by its vendor's rules.
import { decodeText } from '../../bytes.ts';
import { objectIn } from '../../json.ts';
import { type HeaderList, headerOf, isEncoded } from '../headers.ts';
import type { Assessment, UpstreamRequest } from '../message.ts';
import { costOf, tokensIn, tokensInBytes } from '../tokens.ts';
import { type VendorName, vendors } from './index.ts';

/** Above the longest of Bedrock's ARNs in use. */
const MODEL_LENGTH_MAX = 256;
/** Far more than any vendor's form has. */
const FORM_PARTS_MAX = 1024;

function decodePath(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

/** Transcriptions and image edits are forms. Servers differ on a repeated field, so that names no known model. */
function modelInForm(headers: HeaderList, body: Uint8Array): string | undefined {
  const boundary = /^multipart\/.*boundary="?([^";]+)/i.exec(headerOf(headers, 'content-type') ?? '')?.[1];
  if (!boundary) return undefined;
  const parts = decodeText(body).split(`--${boundary}`, FORM_PARTS_MAX);
  if (parts.length === FORM_PARTS_MAX) return undefined;
  const values = parts.flatMap((part) => {
    const [head = '', value = ''] = part.slice(0, 2048).split('\r\n\r\n');
    return /;\s*name="?model"?\s*(;|$)/im.test(head) ? [value.trim()] : [];
  });
  return values.join(',') || undefined;
}

/** `stated` is the caller's own figure for the tokens of the whole call. */
export function assessCall(
  vendor: VendorName,
  { path, headers, body }: Pick<UpstreamRequest, 'path' | 'headers' | 'body'>,
  stated?: number,
): Assessment {
  const json = body.length > 0 && !isEncoded(headers) ? objectIn(body) : undefined;
  const { cost, model, quota, guess } = vendors[vendor].assess({
    path: decodePath(path),
    json: json ?? {},
    model: typeof json?.model === 'string' ? json.model : modelInForm(headers, body),
    input: json ? tokensIn(json) : tokensInBytes(headers, body),
  });
  const names = { model: model?.slice(0, MODEL_LENGTH_MAX), quota };
  if (stated === undefined) return { ...names, cost, guess };
  const output = Math.min(stated, cost['output tokens']);
  return { ...names, cost: costOf(stated - output, output) };
}
