// Straight from Node's own objects: a Web stream and an AbortSignal cost more than the rest of a small request.

import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import { concatBytes } from '../core/bytes.ts';
import { MEDIUM_BYTES, SMALL_BYTES, UploadBudget } from '../core/upload-budget.ts';
import type { Platform } from '../gateway/gateway.ts';
import { StepRunner } from './step-runner.ts';

const bindingsOf = (c: Context): HttpBindings => c.env;

let budget: UploadBudget | undefined;
/** Two, so that a medium body does not wait for a large one to be parsed. */
const threads = { medium: new StepRunner(), large: new StepRunner() };

export const nodePlatform: Platform = {
  readSmallBody(c) {
    const { incoming } = bindingsOf(c);
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      if (incoming.destroyed) reject(new Error('The caller has gone.'));
      incoming.on('error', reject);
      incoming.on('end', () => resolve(concatBytes(chunks.splice(0))));
      incoming.on('data', (chunk: Buffer) => chunks.push(chunk));
    });
  },

  // A refusal still has to be sent on this connection.
  bodyChunks: (c) => bindingsOf(c).incoming.iterator({ destroyOnReturn: false }),

  uploadBudget: (maxBytes) => (budget ??= new UploadBudget(maxBytes)),

  runStep(bytes, step, ...args) {
    if (bytes <= SMALL_BYTES) return step(...args);
    return threads[bytes <= MEDIUM_BYTES ? 'medium' : 'large'].run(step, args, bytes);
  },

  onHangUp(c, listener) {
    const { outgoing } = bindingsOf(c);
    if (outgoing.destroyed) listener();
    else outgoing.once('close', listener);
  },
};
