import { limits } from '../../core/limits.ts';
import type { RedisAddress } from './client.ts';
import { RedisConnection, silent } from './connection.ts';

export interface Subscription {
  onMessage(message: Buffer): void;
  /** Called each time the subscription starts, since messages before that were missed. */
  onGap?(): void;
}

/** A process's one subscribing connection. */
export class Subscriber {
  readonly #connection: RedisConnection;
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #active = new Set<string>();
  readonly #heartbeat: ReturnType<typeof setInterval>;

  constructor(address: RedisAddress) {
    this.#connection = new RedisConnection(address, silent);
    const { client } = this.#connection;
    client.on('messageBuffer', (channel: Buffer, message: Buffer) => {
      this.#subscriptions.get(channel.toString())?.onMessage(message);
    });
    client.on('close', () => this.#active.clear());
    client.on('ready', () => this.#subscribeAll());
    // Subscribing again is harmless, and shows up a connection that died without a word.
    this.#heartbeat = setInterval(() => this.#subscribeAll(), limits.tickMs);
  }

  add(channel: string, subscription: Subscription): void {
    this.#subscriptions.set(channel, subscription);
    this.#subscribeAll();
  }

  close(): void {
    clearInterval(this.#heartbeat);
    this.#connection.close();
  }

  #subscribeAll(): void {
    if (this.#connection.client.status !== 'ready') return;
    for (const [channel, { onGap }] of this.#subscriptions) {
      this.#connection
        .call((client) => client.subscribe(channel))
        .then(
          () => {
            if (this.#active.has(channel)) return;
            this.#active.add(channel);
            onGap?.();
          },
          () => this.#active.delete(channel),
        );
    }
  }
}
