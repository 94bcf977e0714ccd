import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findRedisServer } from '../../src/embedded-redis/find.ts';
import { folderWith, freePort, launch, onCleanUp, root } from './processes.ts';

export const redisServerPath = () =>
  findRedisServer({ installDir: join(root, '.cache/redis'), environment: process.env });

/** A real, append-only Redis on a loopback port. `restart` brings it back with its data. */
export async function startRedis(extraArgs = []) {
  const port = await freePort();
  const folder = folderWith();
  const args = ['--port', port, '--bind', '127.0.0.1', '--dir', folder, '--save', '', '--appendonly', 'yes'];
  const client = new Redis({
    port,
    host: '127.0.0.1',
    lazyConnect: true,
    retryStrategy: () => 50,
    maxRetriesPerRequest: 0,
  });
  client.on('error', () => {});
  onCleanUp(() => client.disconnect());

  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    client,
    process: undefined,
    async restart() {
      await redis.process?.killAll();
      redis.process = launch(
        await redisServerPath(),
        [...args, '--appendfsync', 'no', ...extraArgs].map(String),
      );
      await redis.process.until(() => /Ready to accept/i.test(redis.process.output()), 'Redis to start');
    },
  };
  await redis.restart();
  return redis;
}
