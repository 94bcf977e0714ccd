import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import type { RedisSettings } from '../core/config/redis.ts';

export type RedisClient = Redis | Cluster;
export type RedisAddress = RedisSettings & { url: string };

/** Nothing is buffered or sent again behind our back: every caller decides what a failure means. */
const failFast: RedisOptions = {
  protocol: 2,
  disableClientInfo: true,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  maxRetriesPerRequest: null,
  connectTimeout: 2000,
  disconnectTimeout: 0,
  retryStrategy: (tries) => Math.min(50 * tries, 500),
};

export function openClient({ url }: RedisAddress, overrides: RedisOptions = {}): RedisClient {
  const options = { ...failFast, ...overrides };
  return url.startsWith('unix://')
    ? new Redis({ ...options, path: url.slice('unix://'.length) })
    : new Redis(url, options);
}
