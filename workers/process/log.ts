import pino from 'pino';
import type { Log } from '../../src/core/log.ts';

export interface LogSettings {
  level: string;
  /** Lines for a person instead of JSON. */
  pretty: boolean;
}

/** Logs to standard error, synchronously, so that a process's last words are never lost. */
export async function createLog({ level, pretty }: LogSettings, name: string): Promise<Log> {
  const destination = pretty
    ? (await import('pino-pretty')).default({ destination: 2, sync: true, ignore: 'pid', singleLine: true })
    : pino.destination({ dest: 2, sync: true });
  const log: Log = pino({ name, level, base: { pid: process.pid } }, destination);
  return log;
}
