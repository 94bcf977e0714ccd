import { expect, it } from 'vitest';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { openQueue } from './support.ts';

it('a call made just as a silent connection is given up waits for the next one', async () => {
  const proxy = await startRedisProxy(await startRedis());
  const { connection } = openQueue(proxy).link;
  const ping = () => connection.call((client) => client.ping());
  await ping();
  proxy.sever();
  expect(await ping().then(() => 'not severed', ping)).toBe('PONG');
});
