// A program that leads a process group, whose other members may hold memory or a device.
import { type ChildProcess, spawn } from 'node:child_process';
import { killGroup } from './spawn.ts';

/** Its input ends when the process that started it does, however that dies. */
const WATCHDOG = 'trap "" INT TERM HUP; read _; kill -s KILL -- "-$0"';

/** Kills the group when its leader exits, or when this process does. */
export function bindGroup(leader: ChildProcess): void {
  if (leader.pid === undefined) return;
  // In a session of its own, so that a signal to our group spares it.
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, String(leader.pid)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // Nothing would end the group, so it must not run.
  watchdog.on('error', () => leader.kill('SIGKILL'));
  leader.on('exit', () => {
    killGroup(leader);
    watchdog.kill('SIGKILL');
  });
}
