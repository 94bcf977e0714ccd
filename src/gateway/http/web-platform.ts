import { concatBytes } from '../../core/bytes.ts';
import type { Platform } from '../gateway.ts';

/** Null as soon as the stream passes `maxBytes`. */
export async function readStream(
  stream: ReadableStream<Uint8Array>,
  maxBytes: number,
): Promise<Uint8Array | null> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of stream) {
    length += chunk.length;
    if (length > maxBytes) return null;
    chunks.push(chunk);
  }
  return concatBytes(chunks);
}

export const webPlatform: Platform = {
  readBody: async ({ req }, maxBytes) =>
    req.raw.body ? readStream(req.raw.body, maxBytes) : new Uint8Array(),
  onHangUp({ req }, listener) {
    if (req.raw.signal.aborted) listener();
    else req.raw.signal.addEventListener('abort', listener);
  },
};
