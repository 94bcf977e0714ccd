// Some upstreams echo a key, in an error or a redirect. It is starred out before the reply is stored.
import type { EndpointSettings } from '../../src/core/config/upstreams.ts';
import { isSecretName } from '../../src/core/relay/headers.ts';

/** Anything shorter could be innocent text. */
const LENGTH_MIN = 8;

/** The secret values among an upstream's headers and query, without any scheme such as "Bearer". */
export function credentialsOf({ url, headers }: Pick<EndpointSettings, 'url' | 'headers'>): string[] {
  const values = [...Object.entries(headers), ...new URL(url).searchParams]
    .filter(([name]) => isSecretName(name))
    .map(([, value]) => value.trim().replace(/^\w+ +/, ''))
    .filter((value) => value.length >= LENGTH_MIN);
  return [...new Set([...values, ...values.map(encodeURIComponent)])];
}

export function maskText(text: string, credentials: readonly string[]): string {
  return credentials.reduce((masked, secret) => masked.replaceAll(secret, '*'.repeat(secret.length)), text);
}

/** Changes `bytes` in place, and says whether it had to. */
export function maskBytes(bytes: Buffer, credentials: readonly string[]): boolean {
  let found = false;
  for (const secret of credentials) {
    for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + 1)) {
      bytes.fill('*', at, at + Buffer.byteLength(secret));
      found = true;
    }
  }
  return found;
}

/** How many of the last bytes could be the start of a credential. */
function doubtfulTail(bytes: Buffer, credentials: readonly string[]): number {
  const longest = Math.max(0, ...credentials.map(({ length }) => length));
  for (let length = Math.min(bytes.length, longest - 1); length > 0; length--) {
    const tail = bytes.toString('latin1', bytes.length - length);
    if (credentials.some((secret) => secret.startsWith(tail))) return length;
  }
  return 0;
}

/** The same bytes with credentials starred out, even where one spans two chunks. */
export async function* maskStream(chunks: AsyncIterable<Buffer>, credentials: readonly string[]) {
  let held: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    maskBytes(bytes, credentials);
    const safe = bytes.length - doubtfulTail(bytes, credentials);
    held = bytes.subarray(safe);
    if (safe > 0) yield bytes.subarray(0, safe);
  }
  if (held.length > 0) yield held;
}
