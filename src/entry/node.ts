import type { Duplex } from 'node:stream';
import { getRequestListener } from '@hono/node-server';
import type { Config } from '../core/config/config.ts';
import type { Log } from '../core/log.ts';
import { createApp } from '../gateway/app.ts';
import { DirectJobStore } from '../queue/direct/direct-job-store.ts';
import { keepSweeping } from '../queue/jobs/sweep.ts';
import { warnOnceReached } from '../queue/redis/inspect.ts';
import { connectRedis } from '../queue/redis/link.ts';
import { subscribedChannel } from '../queue/results/result-channel.ts';
import { nodePlatform } from './node-platform.ts';
import { HttpServer } from './node-server.ts';

export interface NodeGateway {
  url: string;
  /** Takes the socket of a slice on this host, for the direct path. */
  connectSlice(socket: Duplex): void;
  /** Stops taking requests, and answers those in hand within `server.shutdown_grace`. */
  close(): Promise<void>;
}

export async function startNodeGateway(config: Config, redisUrl: string, log: Log): Promise<NodeGateway> {
  const link = connectRedis({ ...config.redis, url: redisUrl }, log);
  const store = new DirectJobStore(link, config.queue, subscribedChannel(link));
  warnOnceReached(link);
  const app = createApp({
    config,
    log,
    platform: nodePlatform,
    store: () => store,
    isDraining: () => server.isDraining,
  });

  const server: HttpServer = new HttpServer(getRequestListener(app.fetch));
  const url = await server.listen(config.server).catch(async (error) => {
    await link.close();
    throw error;
  });
  const stopSweeping = keepSweeping(link);

  async function close(): Promise<void> {
    await server.close(config.server.shutdown_grace, () => store.endWaits());
    stopSweeping();
    await store.close();
    await link.close();
  }
  return { url, close, connectSlice: (socket) => store.connect(socket) };
}
