// One request's part of `server.max_uploads`, from before its body is read until its job is written or refused.
import type { Context } from 'hono';
import { SluiceError } from '../../core/errors.ts';
import { formatBytes, formatDuration } from '../../core/text.ts';
import { type Holder, SMALL_BYTES, type UploadBudget } from '../../core/upload-budget.ts';
import type { Gateway } from '../gateway.ts';
import type { HeldBytes } from '../submit/context.ts';

/** Node ends a request that has not wholly arrived after five minutes. */
const WAIT_MS_MAX = 120_000;
const KEY = 'heldBody';

export class HeldBody implements HeldBytes, Holder {
  bytes = 0;
  /** Set by whatever reads it. */
  body: Uint8Array | undefined;
  #budget: UploadBudget | undefined;

  constructor(
    readonly c: Context,
    readonly gateway: Gateway,
    readonly owner: string,
  ) {
    c.set(KEY, this);
  }

  /** The route's own, if it has one. */
  static of(c: Context): HeldBody | undefined {
    return c.get(KEY);
  }

  reserve(bytes: number): Promise<void> {
    const { config, platform } = this.gateway;
    const budget = this.#budget ?? platform.uploadBudget(config.server.max_uploads);
    this.#budget = budget;
    const waitMs = Math.min(config.server.max_wait, WAIT_MS_MAX);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        budget.giveBack(this, 0);
        const message = `Other large bodies have filled the ${formatBytes(budget.maxBytes)} that a gateway holds at once (server.max_uploads) for ${formatDuration(waitMs)}. Send fewer at a time.`;
        reject(new SluiceError('queue_full', message, { bound: 'server.max_uploads', retryAfterMs: 1000 }));
      }, waitMs);
      budget.ask(this, bytes, () => resolve(clearTimeout(timer)));
    });
  }

  giveBack(bytes = this.bytes): void {
    this.#budget?.giveBack(this, bytes);
  }

  discard(copies: (Uint8Array | undefined)[]): void {
    if (!this.#budget) return;
    // Every function that awaits the result still refers to these, so their memory is taken from under them.
    for (const bytes of [this.body, ...copies]) {
      if (bytes && bytes.length > SMALL_BYTES)
        structuredClone(null, { transfer: [bytes.buffer as ArrayBuffer] });
    }
    this.giveBack();
  }
}

export const heldBodyOf = (c: Context, gateway: Gateway, owner: string): HeldBody =>
  HeldBody.of(c) ?? new HeldBody(c, gateway, owner);

/** However a route ends. A hang-up is not enough, since its bytes may still be on their way to Redis. */
export function givingBodyBack(handler: (c: Context) => Response | Promise<Response>) {
  return async (c: Context): Promise<Response> => {
    try {
      return await handler(c);
    } finally {
      HeldBody.of(c)?.giveBack();
    }
  };
}
