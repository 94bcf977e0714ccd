// The embedded Redis's private folder, and the claim that keeps a second server out of it.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf, SetupError } from '../core/errors.ts';
import { makeDataDir } from '../storage/data-dir.ts';

export interface RedisFolder {
  path: string;
  /** The same folder, by a path short enough for a socket's address. */
  shortPath: string;
  release(): void;
}

/** An address holds 103 bytes on macOS, and a socket's own name takes up to 20 of them. */
const fitsSockets = (folder: string) => Buffer.byteLength(folder) <= 80;
/** Processes that were killed a moment ago may not have closed their sockets yet. */
const DYING_MS = 2000;

function shorten(path: string): { shortPath: string; remove(): void } {
  if (fitsSockets(path)) return { shortPath: path, remove() {} };
  const parent = fitsSockets(join(tmpdir(), 'sluice-XXXXXX/redis')) ? tmpdir() : '/tmp';
  const holder = mkdtempSync(join(parent, 'sluice-'));
  const shortPath = join(holder, 'redis');
  symlinkSync(path, shortPath);
  return { shortPath, remove: () => rmSync(holder, { recursive: true, force: true }) };
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '');
  } finally {
    socket.destroy();
  }
}

async function fallSilent(sockets: string[]): Promise<boolean> {
  const deadline = performance.now() + DYING_MS;
  while ((await Promise.all(sockets.map(isListening))).includes(true)) {
    if (performance.now() > deadline) return false;
    await delay(25);
  }
  return true;
}

/**
 * A claim is a listening socket, which the kernel closes however its process dies. Each claimant
 * listens first and looks for others afterwards, so two can never both find the folder free.
 */
export async function claimRedisFolder(dataDir: string): Promise<RedisFolder> {
  const path = join(dataDir, 'redis');
  makeDataDir(dataDir);
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o700);

  const { shortPath, remove } = shorten(path);
  const ownName = `claim-${randomBytes(4).toString('hex')}.sock`;
  const claim = createServer((socket) => socket.destroy()).unref();
  const release = () => {
    claim.close();
    remove();
  };
  const refusal = (cause: string) => {
    release();
    return new SetupError(`${cause} Choose another with redis.data_dir or SLUICE_REDIS_DATA_DIR.`);
  };

  await once(claim.listen(join(shortPath, ownName)), 'listening').catch((error) => {
    throw refusal(`The data folder ${dataDir} cannot hold a socket (${messageOf(error)}).`);
  });
  const others = readdirSync(path)
    .filter((name) => name.endsWith('.sock') && name !== ownName)
    .map((name) => join(shortPath, name));
  if (!(await fallSilent(others))) {
    throw refusal(`Another \`sluice serve\` is using the data folder ${dataDir}.`);
  }
  for (const stale of others) rmSync(stale, { force: true });
  return { path, shortPath, release };
}
