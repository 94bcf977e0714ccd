import { appendFileSync, chmodSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Redis } from 'ioredis';
import { expect, test } from 'vitest';
import { redisSettings } from '../../src/core/config/redis.ts';
import { startEmbeddedRedis } from '../../src/embedded-redis/embedded.ts';
import { findRedisServer } from '../../src/embedded-redis/find.ts';
import { folderWith, onCleanUp, signal, until } from '../support/processes.ts';
import { redisServerPath } from '../support/redis.ts';

const log = { debug() {}, info() {}, warn() {}, error() {} };

async function start(data_dir, settings = {}) {
  const environment = { PATH: `${dirname(await redisServerPath())}:${process.env.PATH}` };
  const server = await startEmbeddedRedis(redisSettings.parse({ data_dir, ...settings }), environment, log);
  const client = new Redis({
    path: server.url.slice('unix://'.length),
    retryStrategy: () => 20,
    maxRetriesPerRequest: null,
  });
  client.on('error', () => {});
  const stop = () => {
    client.disconnect();
    return server.stop();
  };
  onCleanUp(stop);
  const pid = async () => Number(/process_id:(\d+)/.exec(await client.info('server'))[1]);
  return {
    client,
    stop,
    pid,
    setting: async (name) => Object.values(await client.config('GET', name)).at(-1),
  };
}

function appendOnlyFile(dataDir) {
  const files = readdirSync(dataDir, { recursive: true }).filter((name) =>
    /(incr|appendonly)\.aof$/.test(name),
  );
  return join(dataDir, files.at(-1));
}

test('is private, under a long and awkward path too, and comes back with its data when killed', async () => {
  const dataDir = join(folderWith(), 'a folder #1 "é" %20', 'x'.repeat(120));
  const { client, pid, setting } = await start(dataDir, { durability: 'fsync' });
  expect(await Promise.all(['port', 'appendfsync', 'maxmemory-policy'].map(setting))).toEqual([
    '0',
    'always',
    'noeviction',
  ]);
  expect(statSync(join(dataDir, 'redis')).mode & 0o777).toBe(0o700);

  await client.set('job', 'kept');
  const first = await pid();
  signal(first, 'SIGKILL');
  await until(async () => (await pid()) !== first);
  expect(await client.get('job')).toBe('kept');
});

test('refuses a second server in its folder, and is not disturbed by it', async () => {
  const dataDir = folderWith();
  const { client } = await start(dataDir);
  await expect(start(dataDir)).rejects.toThrow(
    `Another \`sluice serve\` is using the data folder ${dataDir}`,
  );
  const newcomer = client.duplicate();
  onCleanUp(() => newcomer.disconnect());
  expect(await newcomer.ping()).toBe('PONG');
});

test('starts from a file that was cut off, and explains one that is damaged', async () => {
  const dataDir = folderWith();
  const first = await start(dataDir);
  await first.client.set('job', 'kept');
  await first.stop();

  appendFileSync(appendOnlyFile(dataDir), '*3\r\n$3\r\nSET\r\n$4\r\nha');
  const second = await start(dataDir);
  expect(await second.client.get('job')).toBe('kept');
  await second.stop();

  appendFileSync(appendOnlyFile(dataDir), 'not a command\r\n');
  await expect(start(dataDir)).rejects.toThrow(/did not start.*check-aof.*Its data is in/s);
});

test('cannot promise replication', async () => {
  await expect(start(folderWith(), { durability: 'replicated' })).rejects.toThrow('needs a replica');
});

test('with only an old server and no installer, says what to install', async () => {
  const PATH = folderWith({ 'redis-server': '#!/bin/sh\necho Redis server v=6.0.16 sha=0\n' });
  chmodSync(join(PATH, 'redis-server'), 0o755);
  await expect(findRedisServer({ installDir: folderWith(), environment: { PATH } })).rejects.toThrow(
    /6\.2 or later.*is version 6\.0.*apt install redis-server/s,
  );
});
