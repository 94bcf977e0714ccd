// Reads an upstream's reply, within its bound and without its credentials.
import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import {
  type HeaderList,
  headerListOf,
  headerOf,
  isEncoded,
  replyHeaders,
} from '../../src/core/relay/headers.ts';
import { relayLinks } from '../../src/core/relay/links.ts';
import type { ReplyHead, UpstreamReply } from '../../src/core/relay/message.ts';
import { vendors } from '../../src/core/relay/vendors/index.ts';
import { maskBytes, maskStream, maskText } from './credentials.ts';
import type { Endpoint, Upstream } from './upstream.ts';

export function headOf(
  response: IncomingMessage,
  method: string,
  { settings, credentials }: Endpoint,
  { vendor, entry }: Upstream,
): ReplyHead {
  const { statusCode: status = 0, headersDistinct } = response;
  if (status < 200 || status > 599) throw new Error(`its status was ${status}`);
  const headers: HeaderList = headerListOf(headersDistinct).map(([name, value]) => [
    name,
    maskText(value, credentials),
  ]);
  const linked = relayLinks(headers, vendors[vendor].links, settings.url, entry.name);
  return { status, headers: replyHeaders(linked, method) };
}

/** Null as soon as the body passes `max_reply`. `onPart` holds back the reading until it resolves. */
export async function readBody(
  response: IncomingMessage,
  { settings, credentials }: Endpoint,
  onPart?: (part: Buffer, offset: number) => Promise<void>,
): Promise<Buffer | null> {
  const parts: Buffer[] = [];
  let length = 0;
  for await (const part of maskStream(response, credentials)) {
    if (length + part.length > settings.max_reply) return null;
    await onPart?.(part, length);
    parts.push(part);
    length += part.length;
  }
  return Buffer.concat(parts);
}

/**
 * Looks inside a reply that is compressed although we asked for a plain one. It keeps its own bytes unless
 * they hide a credential. `plain` is unset if it cannot be decompressed.
 */
export async function inspect(
  reply: UpstreamReply,
  { settings, credentials }: Endpoint,
): Promise<{ reply: UpstreamReply; plain?: Uint8Array }> {
  if (!isEncoded(reply.headers)) return { reply, plain: reply.body };
  const isBrotli = headerOf(reply.headers, 'content-encoding') === 'br';
  const decompress = isBrotli ? promisify(brotliDecompress) : promisify(unzip);
  const plain = await decompress(reply.body, { maxOutputLength: settings.max_reply }).catch(() => undefined);
  if (!plain || !maskBytes(plain, credentials)) return { reply, plain };
  const headers = reply.headers.filter(([name]) => name !== 'content-encoding');
  return { reply: { status: reply.status, headers, body: plain }, plain };
}
