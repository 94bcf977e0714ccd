import { type JobsOptions, Queue } from 'bullmq';
import type { RedisOptions } from 'ioredis';
import { messageOf } from '../../core/errors.ts';
import type { Target } from '../../core/job.ts';
import type { Log } from '../../core/log.ts';
import type { RedisAddress, RedisClient } from './client.ts';
import { Connection } from './connection.ts';
import { Durability } from './durability.ts';
import { keysUnder, WEBHOOK_QUEUE } from './keys.ts';
import type { Script } from '../scripts/script.ts';
import { Subscriber, type Subscription } from './subscriber.ts';

export interface Reply<Result> {
  result: Result;
  /** The raw bytes that the result names by index. */
  attached: Buffer[];
}

interface Envelope<Result> {
  result: Result;
  turns?: Target[];
  /** Tickets: see lua/slots.lua. */
  deliveries?: string[];
}

const forgetWhenDone: JobsOptions = { removeOnComplete: true, removeOnFail: true };

const asBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** A process's way to Redis: it runs our scripts, and adds to BullMQ whatever they call for. */
export class RedisLink {
  readonly keys: ReturnType<typeof keysUnder>;
  readonly connection: Connection;
  readonly #queues = new Map<string, Queue>();
  readonly #duties = new Set<Promise<void>>();
  readonly #durability: Durability | undefined;
  #subscriber: Subscriber | undefined;

  constructor(
    readonly address: RedisAddress,
    readonly log: Log,
    overrides?: RedisOptions,
  ) {
    this.keys = keysUnder(address.prefix);
    this.connection = new Connection(address, log, overrides);
    if (address.durability !== 'written') {
      this.#durability = new Durability(this.connection, `${this.keys.base}barrier`, address.durability);
    }
  }

  async run<Request, Result>(
    script: Script<Request, Result>,
    request: Request,
    blobs: Uint8Array[] = [],
  ): Promise<Reply<Result>> {
    const args = [1, this.keys.format, JSON.stringify(request), ...blobs.map(asBuffer)];
    const evaluate = (client: RedisClient) =>
      client.callBuffer('evalsha', script.sha, ...args).catch((error) => {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        return client.callBuffer('eval', script.source, ...args);
      });
    const bytes = blobs.reduce((sum, blob) => sum + blob.length, 0);
    const durability = this.#durability;
    const command = durability
      ? (client: RedisClient) => durability.around(() => evaluate(client))
      : evaluate;
    const [json, ...attached] = (await this.connection.call(command, bytes)) as [Buffer, ...Buffer[]];
    const { result, turns, deliveries }: Envelope<Result> = JSON.parse(json.toString());
    for (const target of turns ?? []) this.#discharge(this.#addTurn(target));
    if (deliveries) this.#discharge(this.#addDeliveries(deliveries));
    return { result, attached };
  }

  subscribe(channel: string, subscription: Subscription): void {
    this.#subscriber ??= new Subscriber(this.address);
    this.#subscriber.add(channel, subscription);
  }

  /** What a BullMQ queue or worker needs to share this connection. Make them only while it is ready. */
  get bullOptions() {
    return { connection: this.connection.client, prefix: this.keys.bull, skipVersionCheck: true };
  }

  /** Resolves once the turns and deliveries called for so far are in BullMQ, or left to the sweep. */
  async dutiesDone(): Promise<void> {
    await Promise.all(this.#duties);
  }

  async close(): Promise<void> {
    await this.dutiesDone();
    this.#subscriber?.close();
    this.connection.close();
  }

  /** No caller waits for a duty: if it fails, the sweep calls for it again. */
  #discharge(duty: Promise<unknown>): void {
    const done: Promise<void> = duty
      .catch((error) => this.log.debug({ cause: messageOf(error) }, 'Left a turn or delivery to the sweep'))
      .then(() => void this.#duties.delete(done));
    this.#duties.add(done);
  }

  #queue(name: string): Queue {
    let queue = this.#queues.get(name);
    if (!queue) {
      // Nothing reads BullMQ's events.
      queue = new Queue(name, {
        ...this.bullOptions,
        skipWaitingForReady: true,
        streams: { events: { maxLen: 1 } },
      });
      queue.on('error', () => {});
      this.#queues.set(name, queue);
    }
    return queue;
  }

  #addTurn(target: Target): Promise<unknown> {
    return this.connection.call(async (client) => {
      await this.#queue(target).add('turn', null, forgetWhenDone);
      await client.publish(this.keys.offers, target);
    });
  }

  #addDeliveries(names: string[]): Promise<unknown> {
    const jobs = names.map((jobId) => ({ name: 'delivery', data: {}, opts: { ...forgetWhenDone, jobId } }));
    return this.connection.call(async (client) => {
      await this.#queue(WEBHOOK_QUEUE).addBulk(jobs);
      await Promise.all([client.publish(this.keys.deliveries, ''), client.zrem(this.keys.owed, names)]);
    });
  }
}

export function connectRedis(address: RedisAddress, log: Log): RedisLink {
  return new RedisLink(address, log);
}
