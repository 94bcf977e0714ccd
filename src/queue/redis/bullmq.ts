// All that Sluice knows of BullMQ. scripts/bullmq.lua is its other half; no other file names BullMQ's keys.
import { createRedisBackend, type Job, type JobsOptions, Queue, Worker, type WorkerOptions } from 'bullmq';
import { limits } from '../../core/limits.ts';
import type { RedisClient } from './client.ts';

export type { Job as BullJob, Worker as BullWorker };

export const WEBHOOK_QUEUE = 'webhooks';
const forgetWhenDone: JobsOptions = { removeOnComplete: true, removeOnFail: true };

/** Its queues and workers share one connection. Use it only while that is ready. */
export class BullMq {
  readonly #queues = new Map<string, Queue>();
  readonly #options;

  constructor(connection: RedisClient, base: string) {
    this.#options = { connection, prefix: `${base}bull`, skipVersionCheck: true, skipWaitingForReady: true };
  }

  addLease(queue: string): Promise<unknown> {
    return this.#queue(queue).add('turn', null, forgetWhenDone);
  }

  addDeliveries(tickets: string[]): Promise<unknown> {
    const jobs = tickets.map((jobId) => ({ name: 'delivery', data: {}, opts: { ...forgetWhenDone, jobId } }));
    return this.#queue(WEBHOOK_QUEUE).addBulk(jobs);
  }

  /** A worker that takes a job only when asked to. */
  manualWorker(queue: string, stalls: Pick<WorkerOptions, 'stalledInterval' | 'maxStalledCount'>): Worker {
    const options = { ...this.#options, lockDuration: limits.leaseMs, ...stalls };
    // The default backend would open a blocking connection for each queue.
    const worker = new Worker(queue, null, options, (name, opts) => createRedisBackend(name, opts));
    return worker.on('error', () => {});
  }

  /** Holds the token of whoever has the job locked. */
  lockKey({ queueName, id }: Job): string {
    return `${this.#options.prefix}:${queueName}:${id}:lock`;
  }

  #queue(name: string): Queue {
    let queue = this.#queues.get(name);
    if (!queue) {
      // Nothing reads BullMQ's events.
      queue = new Queue(name, { ...this.#options, streams: { events: { maxLen: 1 } } }).on('error', () => {});
      this.#queues.set(name, queue);
    }
    return queue;
  }
}
