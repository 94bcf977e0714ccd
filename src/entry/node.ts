import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import type { Config } from '../core/config/config.ts';
import { messageOf, SetupError } from '../core/errors.ts';
import type { JobStore } from '../core/job-store.ts';
import type { Log } from '../core/log.ts';
import { createApp } from '../gateway/app.ts';
import { subscribedInbox } from '../queue/inbox.ts';
import { RedisJobStore } from '../queue/job-store.ts';
import { connectRedis } from '../queue/link.ts';
import { keepSweeping } from '../queue/sweep.ts';
import { nodePlatform } from './node-platform.ts';

export interface NodeGateway {
  url: string;
  store: JobStore;
  /** Stops taking requests, and answers those in hand within `server.shutdown_grace`. */
  close(): Promise<void>;
}

/** Longer than the idle limit of common load balancers, which would otherwise reuse a closed connection. */
const KEEP_ALIVE_MS = 75_000;
/** Room for a burst of new connections; the kernel may cap it. */
const LISTEN_BACKLOG = 65_535;
/** For the last replies to be written once their waits have been ended. */
const FAREWELL_MS = 1000;

async function listen(server: Server, { host, port }: Config['server']): Promise<string> {
  await once(server.listen({ host, port, backlog: LISTEN_BACKLOG }), 'listening').catch((error) => {
    throw new SetupError(
      `Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`,
    );
  });
  const reachable = ['0.0.0.0', '::'].includes(host) ? '127.0.0.1' : host.includes(':') ? `[${host}]` : host;
  return `http://${reachable}:${(server.address() as AddressInfo).port}`;
}

export async function startNodeGateway(config: Config, log: Log): Promise<NodeGateway> {
  const { url: redisUrl } = config.redis;
  if (!redisUrl) throw new SetupError('A gateway needs a Redis. Give --redis URL, REDIS_URL or redis.url.');
  const link = connectRedis({ ...config.redis, url: redisUrl }, log);
  const store = new RedisJobStore(link, config.queue, subscribedInbox(link));
  let draining = false;
  const app = createApp({
    config,
    log,
    platform: nodePlatform,
    store: () => store,
    isDraining: () => draining,
  });

  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, getRequestListener(app.fetch));
  const url = await listen(server, config.server).catch(async (error) => {
    await link.close();
    throw error;
  });
  const stopSweeping = keepSweeping(link);

  async function close(): Promise<void> {
    draining = true;
    const closed = new Promise((resolve) => server.close(resolve));
    const closeIdle = setInterval(() => server.closeIdleConnections(), 50);
    await Promise.race([
      closed,
      delay(Math.max(0, config.server.shutdown_grace - FAREWELL_MS), null, { ref: false }),
    ]);
    store.endWaits();
    await Promise.race([closed, delay(FAREWELL_MS, null, { ref: false })]);
    clearInterval(closeIdle);
    server.closeAllConnections();
    stopSweeping();
    await store.close();
    await link.close();
  }
  return { url, store, close };
}
