import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Redis } from 'ioredis';
import { expect, test, vi } from 'vitest';
import { redisSettings } from '../../src/core/config/redis.ts';
import { startEmbeddedRedis } from '../../src/embedded-redis/embedded.ts';
import { silentLog } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { redisServerPath } from '../support/redis.ts';

async function withEmbedded(data_dir, log, use) {
  const environment = { PATH: `${dirname(await redisServerPath())}:${process.env.PATH}` };
  const server = await startEmbeddedRedis(redisSettings.parse({ data_dir }), environment, log);
  const client = new Redis({ path: server.url.slice('unix://'.length) });
  try {
    return await use(client);
  } finally {
    client.disconnect();
    await server.stop();
  }
}

const fileIn = (folder, pattern) =>
  join(
    folder,
    readdirSync(folder, { recursive: true }).find((name) => pattern.test(name)),
  );

async function damaged(tail) {
  const folder = folderWith();
  await withEmbedded(folder, silentLog, (client) => client.set('job', 'kept'));
  const file = fileIn(folder, /(incr|appendonly)\.aof$/);
  appendFileSync(file, tail);
  return { folder, bytes: readFileSync(file) };
}

test.each([
  ['a whole command', '', 4096],
  ['the first byte of a command', '*', 4096],
  ['part of a transaction', '*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$3\r\njob\r\n$4\r\nlo', 200_000],
])('the embedded Redis recovers from zeros after %s, and keeps a copy', async (_, cut, zeros) => {
  const { folder, bytes } = await damaged(cut + '\0'.repeat(zeros));
  const log = { ...silentLog, warn: vi.fn() };
  expect(await withEmbedded(folder, log, (client) => client.get('job'))).toBe('kept');
  const copy = fileIn(folder, /\.damaged-/);
  expect(readFileSync(copy).equals(bytes)).toBe(true);
  expect(log.warn.mock.calls[0][1]).toContain(copy);
});

test('damage before later jobs is left to the operator, who is told how to repair it', async () => {
  const { folder } = await damaged('\0\0\0\0\r\n*2\r\n$3\r\nDEL\r\n$3\r\njob\r\n');
  await expect(withEmbedded(folder, silentLog, () => {})).rejects.toThrow(/redis-check-aof --fix/);
});
