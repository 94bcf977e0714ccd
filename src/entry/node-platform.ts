// Straight from Node's own objects: a Web stream and an AbortSignal cost more than the rest of a small request.
import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import { concatBytes } from '../core/bytes.ts';
import type { Platform } from '../gateway/gateway.ts';

const bindingsOf = (c: Context): HttpBindings => c.env;

export const nodePlatform: Platform = {
  readBody(c, maxBytes) {
    const { incoming } = bindingsOf(c);
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let length = 0;
      if (incoming.destroyed) reject(new Error('The caller has gone.'));
      incoming.on('error', reject);
      incoming.on('end', () => resolve(concatBytes(chunks.splice(0))));
      incoming.on('data', (chunk: Buffer) => {
        length += chunk.length;
        if (length <= maxBytes) chunks.push(chunk);
        else resolve(null);
      });
    });
  },

  onHangUp(c, listener) {
    const { outgoing } = bindingsOf(c);
    if (outgoing.destroyed) listener();
    else outgoing.once('close', listener);
  },
};
