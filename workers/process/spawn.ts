import { type ChildProcess, type SpawnOptions, spawn, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

/** The built form of workers/NAME/main.ts. Every bundled file sits in the one folder. */
export const programPath = (name: string): string => fileURLToPath(new URL(`./${name}.js`, import.meta.url));

/** What a shell or setpriv exits with when it cannot run a program. */
export const NOT_RUNNABLE = [126, 127];

let hasSetpriv: boolean | undefined;

// The subshell outlives `exec`, and reads until the parent's end of standard input closes.
const watchdog =
  'exec 9<&0; (trap "" INT TERM HUP; read _ <&9; kill -s "$0" $$) >/dev/null 2>&1 3>&- 4>&- & exec "$@" </dev/null';

/**
 * Starts a program that gets `signal` when this process dies, however it dies and whatever the
 * program is stuck in. The child keeps its pid through the wrappers. Its standard input is taken.
 */
export function spawnBound(
  command: string[],
  signal: 'KILL' | 'TERM',
  options: Omit<SpawnOptions, 'stdio'> & { output: ('pipe' | 'inherit' | 'ignore' | 'ipc')[] },
): ChildProcess {
  hasSetpriv ??= spawnSync('setpriv', ['--pdeathsig', 'KILL', 'true'], { stdio: 'ignore' }).status === 0;
  const { output, ...rest } = options;
  return hasSetpriv
    ? spawn('setpriv', ['--pdeathsig', signal, '--', ...command], { ...rest, stdio: ['ignore', ...output] })
    : spawn('/bin/sh', ['-c', watchdog, signal, ...command], { ...rest, stdio: ['pipe', ...output] });
}

/** Kills the process group that the child leads, and says whether anything was left in it. */
export function killGroup({ pid }: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): boolean {
  try {
    return pid !== undefined && process.kill(-pid, signal);
  } catch {
    return false;
  }
}
