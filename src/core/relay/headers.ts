// Which headers cross the relay, in each direction.

/** In order, with lower-case names. A name may repeat. */
export type HeaderList = [name: string, value: string][];

/** Where SDKs put their API key, which here is the caller's Sluice key. */
export const KEY_HEADERS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key'];

export const isAwsSignature = (authorization: string): boolean => authorization.startsWith('AWS4-');

/** The rest of an AWS signature. */
export const isOfSignature = (name: string): boolean =>
  /^x-amz-(date|security-token|content-sha256)$/.test(name);

/** Of a header, or a query's parameter. */
export const isSecretName = (name: string): boolean =>
  /auth|key|token|secret|cookie|passw|credential|^sig|signature|^code$/i.test(name);

export const isConnectionHeader = (name: string): boolean =>
  /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|content-length)$/.test(name);

const forSluice = /^(sluice-.*|cancel-after|cookie|host|origin|referer|sec-.*|accept-encoding)$/;
/** What proxies say of the caller, and what some servers accept in place of the path. */
const forProxies = /^(forwarded|x-forwarded-.*|x-real-ip|cf-.*|cdn-loop|x-original-ur[il]|x-rewrite-url)$/;
/** A client would apply the last two to Sluice's own origin. */
const notTheUpstreams = /^(sluice-.*|alt-svc|strict-transport-security)$/;

export const headerOf = (headers: HeaderList, wanted: string): string | undefined =>
  headers.find(([name]) => name === wanted)?.[1];

/** From headers as Node and undici give them. */
export const headerListOf = (headers: Record<string, string | string[] | undefined>): HeaderList =>
  Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value): HeaderList[number] => [name, value]),
  );

function endToEnd(headers: HeaderList): HeaderList {
  const named =
    headerOf(headers, 'connection')
      ?.toLowerCase()
      .split(/\s*,\s*/) ?? [];
  return headers.filter(([name]) => !isConnectionHeader(name) && !named.includes(name));
}

function othersPreferences(prefer: string): HeaderList {
  const others = prefer.split(/\s*,\s*/).filter((item) => !/^(respond-async|wait)\b/i.test(item));
  return others.length > 0 ? [['prefer', others.join(', ')]] : [];
}

/** What is stored and sent of a caller's headers. `secret` is its Sluice key, under whatever name. */
export function callHeaders(headers: HeaderList, secret: string | undefined): HeaderList {
  const isSigned = isAwsSignature(headerOf(headers, 'authorization') ?? '');
  return endToEnd(headers)
    .filter(([name]) => !(isSigned && isOfSignature(name)))
    .filter(([name]) => !KEY_HEADERS.includes(name) && !forSluice.test(name) && !forProxies.test(name))
    .filter(([, value]) => !secret || !value.split(/[\s,]+/).includes(secret))
    .flatMap((header) => (header[0] === 'prefer' ? othersPreferences(header[1]) : [header]));
}

/** What is stored and shown of an upstream's headers. Only the reply to a HEAD needs to be told its length. */
export function replyHeaders(headers: HeaderList, method: string): HeaderList {
  const length = headers.filter(([name]) => name === 'content-length' && method === 'HEAD');
  return [...endToEnd(headers).filter(([name]) => !notTheUpstreams.test(name)), ...length];
}

export function isEncoded(headers: HeaderList): boolean {
  return (headerOf(headers, 'content-encoding') ?? 'identity').toLowerCase() !== 'identity';
}

/** Whether a reply is one that its caller reads as it comes. */
export function isEventStream(headers: HeaderList): boolean {
  return /event-?stream|ndjson|jsonl/i.test(headerOf(headers, 'content-type') ?? '');
}
