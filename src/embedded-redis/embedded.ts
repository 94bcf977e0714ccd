// The Redis that `sluice serve` runs for itself: no port, append-only, and restarted if it dies.
import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { failuresAfter, restartDelayMs } from '../../workers/process/restarts.ts';
import { spawnBound } from '../../workers/process/spawn.ts';
import type { Environment } from '../core/config/config.ts';
import type { RedisSettings } from '../core/config/redis.ts';
import { messageOf, SetupError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { findRedisServer } from './find.ts';
import { claimRedisFolder } from './folder.ts';
import { repairAppendOnlyFile } from './repair.ts';

export interface EmbeddedRedis {
  url: string;
  stop(): Promise<void>;
}

interface Server {
  process: ChildProcess;
  ready: Promise<true>;
  /** Resolves with how it ended and its last lines. */
  gone: Promise<string>;
}

const SOCKET_NAME = 'redis.sock';
const LAST_LINES_MAX = 6;
/** Whatever it has acknowledged is already written, so ending it by force loses nothing. */
const STOP_MS_MAX = 2000;

function argumentsFor({ durability }: RedisSettings): string[] {
  return Object.entries({
    port: '0',
    unixsocket: SOCKET_NAME,
    unixsocketperm: '600',
    save: '',
    appendonly: 'yes',
    // "everysec" may postpone the write itself, and so lose acknowledged jobs to a kill.
    appendfsync: durability === 'fsync' ? 'always' : 'no',
    'aof-load-truncated': 'yes',
    // Plain commands can be read by whichever Redis or Valkey is found next time; a snapshot cannot.
    'aof-use-rdb-preamble': 'no',
    'maxmemory-policy': 'noeviction',
  }).flatMap(([option, value]) => [`--${option}`, value]);
}

function launch(command: string[], cwd: string, env: Environment, log: Log): Server {
  // In a group of its own, so that Ctrl-C does not stop it before the workers have stored their results.
  const process = spawnBound(command, 'KILL', { cwd, env, detached: true, output: ['pipe', 'pipe'] });
  const lines: string[] = [];
  const ready = new Promise<true>((resolve) => {
    for (const input of [process.stdout, process.stderr].filter((stream) => stream !== null)) {
      createInterface({ input }).on('line', (line) => {
        if (lines.push(line) > LAST_LINES_MAX) lines.shift();
        log[/truncat|error/i.test(line) ? 'warn' : 'debug']({}, `Redis: ${line}`);
        if (/ready to accept connections/i.test(line)) resolve(true);
      });
    }
  });
  const gone = new Promise<string>((resolve) => {
    const end = (how: string) => resolve([`${how}. Its last lines:`, ...lines].join('\n  '));
    process.on('error', (error) => end(error.message));
    process.on('close', (code, signal) => end(signal ?? `exit code ${code}`));
    // A child that it forked to rewrite the file can hold its output open.
    process.on('exit', (code, signal) => setTimeout(end, 200, signal ?? `exit code ${code}`).unref());
  });
  return { process, ready, gone };
}

function installDirFor({ XDG_CACHE_HOME, HOME }: Environment, dataDir: string): string {
  const cache = XDG_CACHE_HOME || (HOME && HOME !== '/' && join(HOME, '.cache'));
  return cache ? join(cache, 'sluice/redis') : join(dataDir, 'install');
}

export async function startEmbeddedRedis(
  settings: RedisSettings,
  environment: Environment,
  log: Log,
): Promise<EmbeddedRedis> {
  if (settings.durability === 'replicated') {
    throw new SetupError(
      'redis.durability = "replicated" needs a replica, and the embedded Redis has none. Set redis.url, or use "fsync".',
    );
  }
  const installDir = installDirFor(environment, settings.data_dir);
  const onInstall = (what: string) => log.info({}, `No Redis on PATH. Putting ${what} in ${installDir}.`);
  const program = await findRedisServer({ installDir, environment, onInstall });
  const folder = await claimRedisFolder(settings.data_dir);
  const start = () => launch([program, ...argumentsFor(settings)], folder.path, environment, log);

  await repairAppendOnlyFile(folder.path, log).catch((error) => {
    folder.release();
    throw new SetupError(
      `The embedded Redis's file in ${folder.path} could not be repaired (${messageOf(error)}). That needs room for a copy of it.`,
    );
  });
  let server = start();
  const outcome = await Promise.race([server.ready, server.gone]);
  if (outcome !== true) {
    folder.release();
    const repair = /bad file format/i.test(outcome)
      ? 'To keep the jobs before the damage, copy that folder, then run `redis-check-aof --fix` (or `valkey-check-aof`) on the file named above. '
      : '';
    throw new SetupError(
      `The embedded Redis (${program}) did not start: ${outcome}\n` +
        `Its data is in ${folder.path}. ${repair}Moving that folder away gives an empty queue.`,
    );
  }

  const stopping = new AbortController();
  async function keepRunning(): Promise<void> {
    for (let failures = 0; ; server = start()) {
      const startedAt = performance.now();
      const ending = await server.gone;
      if (stopping.signal.aborted) return;
      failures = failuresAfter(failures, performance.now() - startedAt);
      log.error({ restartInMs: restartDelayMs(failures) }, `The embedded Redis died: ${ending}`);
      const waited = await delay(restartDelayMs(failures), true, { signal: stopping.signal }).catch(
        () => false,
      );
      if (!waited) return;
    }
  }
  const running = keepRunning();

  return {
    url: `unix://${join(folder.shortPath, SOCKET_NAME)}`,
    async stop() {
      stopping.abort();
      server.process.kill('SIGTERM');
      const force = setTimeout(() => server.process.kill('SIGKILL'), STOP_MS_MAX);
      await running;
      clearTimeout(force);
      folder.release();
    },
  };
}
