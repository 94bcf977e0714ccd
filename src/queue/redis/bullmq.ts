import { createRedisBackend, Worker, type WorkerOptions } from 'bullmq';
import { limits } from '../../core/limits.ts';
import type { RedisLink } from './link.ts';

/** A BullMQ worker that shares the link's connection, and takes a job only when asked to. */
export function manualWorker(
  link: RedisLink,
  queue: string,
  stalls: Pick<WorkerOptions, 'stalledInterval' | 'maxStalledCount'>,
): Worker {
  const options = { ...link.bullOptions, skipWaitingForReady: true, lockDuration: limits.leaseMs, ...stalls };
  // The default backend would open a blocking connection for each queue.
  const worker = new Worker(queue, null, options, (name, opts) => createRedisBackend(name, opts));
  worker.on('error', () => {});
  return worker;
}
