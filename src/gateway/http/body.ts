import type { Context } from 'hono';
import { SluiceError } from '../../core/errors.ts';
import { formatBytes, quote } from '../../core/text.ts';
import type { Gateway } from '../gateway.ts';
import { readStream } from './web-platform.ts';

function tooLarge(maxBytes: number, got: string): SluiceError {
  const message = `body: expected at most ${formatBytes(maxBytes)} (server.max_body), got ${got}.`;
  return new SluiceError('body_too_large', message, { field: 'body', bound: 'server.max_body' });
}

/** The body as it was sent, within `server.max_body`. */
export async function readRawBody(c: Context, { config, platform }: Gateway): Promise<Uint8Array> {
  const maxBytes = config.server.max_body;
  const declared = Number(c.req.header('content-length'));
  if (declared > maxBytes) throw tooLarge(maxBytes, formatBytes(declared));
  const body = await platform.readBody(c, maxBytes).catch(() => {
    throw new SluiceError('malformed_request', 'The connection ended before the body did.');
  });
  if (!body) throw tooLarge(maxBytes, 'more');
  return body;
}

/** The body after any `Content-Encoding`, within `server.max_body`. */
export async function readBody(c: Context, gateway: Gateway): Promise<Uint8Array> {
  const encoding = c.req.header('content-encoding')?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return readRawBody(c, gateway);
  if (encoding !== 'gzip' && encoding !== 'deflate') {
    throw new SluiceError(
      'unsupported_media_type',
      `Content-Encoding: expected gzip or deflate, got ${quote(encoding)}.`,
    );
  }
  const maxBytes = gateway.config.server.max_body;
  const inflating = inSlices(await readRawBody(c, gateway)).pipeThrough(new DecompressionStream(encoding));
  const body = await readStream(inflating, maxBytes).catch(() => {
    throw new SluiceError('malformed_request', `The body is not valid ${encoding} data.`);
  });
  if (!body) throw tooLarge(maxBytes, 'more once decompressed');
  return body;
}

/** A runtime may inflate all it is given before we can stop it, and 4 KiB cannot become more than 4 MiB. */
function inSlices(bytes: Uint8Array): ReadableStream<Uint8Array> {
  let at = 0;
  return new ReadableStream({
    pull(controller) {
      if (at >= bytes.length) return controller.close();
      controller.enqueue(bytes.subarray(at, at + 4096));
      at += 4096;
    },
  });
}
