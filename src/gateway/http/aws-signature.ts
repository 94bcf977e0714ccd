// AWS Signature Version 4, with a key's name as the access key id and its secret as the secret access key.
import { uint8ArrayToHex } from 'uint8array-extras';
import { encodeText, sha256Hex } from '../../core/bytes.ts';
import { SluiceError } from '../../core/errors.ts';

export interface AwsSignature {
  keyName: string;
  /** Date, region, service and "aws4_request". */
  scope: string[];
  signedHeaders: string[];
  digest: string;
}

export interface SignedRequest {
  method: string;
  url: URL;
  header(name: string): string | undefined;
  body: Uint8Array;
}

/** As at AWS. It bounds how long an overheard request can be replayed. */
const SKEW_MS_MAX = 15 * 60_000;
const authorization =
  /^AWS4-HMAC-SHA256 Credential=([^/\s]+)\/(\d{8}\/[\w-]+\/[\w-]+\/aws4_request), ?SignedHeaders=([a-z\d-]+(?:;[a-z\d-]+)*), ?Signature=([\da-f]{64})$/;

export function parseSignature(header = ''): AwsSignature | undefined {
  const [, keyName, scope, signedHeaders, digest] = authorization.exec(header) ?? [];
  if (!keyName || !scope || !signedHeaders || !digest) return undefined;
  return { keyName, scope: scope.split('/'), signedHeaders: signedHeaders.split(';'), digest };
}

const hmacKey = (key: Uint8Array) =>
  crypto.subtle.importKey('raw', key, { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);

async function hmac(key: Uint8Array, text: string): Promise<Uint8Array> {
  return new Uint8Array(await crypto.subtle.sign('HMAC', await hmacKey(key), encodeText(text)));
}

const escaped = (text: string) =>
  encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${uint8ArrayToHex(encodeText(mark)).toUpperCase()}`,
  );

async function canonicalRequest({ method, url, header, body }: SignedRequest, names: string[]) {
  // A space sorts before all else, so a name comes before any that it starts.
  const query = [...url.searchParams].map(([name, value]) => `${escaped(name)} ${escaped(value)}`);
  return [
    method,
    url.pathname.split('/').map(escaped).join('/'),
    query.sort().join('&').replaceAll(' ', '='),
    names.map((name) => `${name}:${(header(name) ?? '').trim().replace(/\s+/g, ' ')}\n`).join(''),
    names.join(';'),
    await sha256Hex(body),
  ].join('\n');
}

export async function verifySignature(
  request: SignedRequest,
  { scope, signedHeaders, digest }: AwsSignature,
  secret: string,
  nowMs: number,
): Promise<void> {
  const stamp = request.header('x-amz-date') ?? '';
  const signedAt = Date.parse(
    stamp.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, '$1-$2-$3T$4:$5:$6Z'),
  );
  if (!(Math.abs(signedAt - nowMs) <= SKEW_MS_MAX)) {
    throw new SluiceError('unauthorized', "X-Amz-Date is more than 15 minutes from this server's clock.");
  }
  let key = encodeText(`AWS4${secret}`);
  for (const part of scope) key = await hmac(key, part);
  const requestHash = await sha256Hex(await canonicalRequest(request, signedHeaders));
  const expected = uint8ArrayToHex(
    await hmac(key, ['AWS4-HMAC-SHA256', stamp, scope.join('/'), requestHash].join('\n')),
  );
  // Compared under the key, so that the time taken says nothing of the right signature.
  if (uint8ArrayToHex(await hmac(key, digest)) === uint8ArrayToHex(await hmac(key, expected))) return;
  throw new SluiceError(
    'unauthorized',
    "The signature does not match. The secret access key is the key's secret, and no proxy may change the Host header or the path.",
  );
}
