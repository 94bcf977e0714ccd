// Peers report usage, probe cloud metadata addresses and listen on every interface, so they get no network.
import { spawnSync } from 'node:child_process';
import { networkInterfaces } from 'node:os';
import { launch } from '../../test/support/processes.ts';

/** With process ids and shared memory of its own too, nothing outlives the run. */
function unshareArgs(command) {
  const setUp = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && mount -t tmpfs tmpfs /dev/shm';
  const asRoot = process.getuid() === 0 ? [] : ['--map-root-user'];
  const spaces = ['--net', '--pid', '--mount-proc', '--kill-child'];
  return [...asRoot, ...spaces, 'sh', '-c', `${setUp} && "$@"; exit $?`, 'sh', ...command];
}

/** Why no such namespace can be made here, if none can. */
export function namespaceProblem() {
  const { status, stderr, error } = spawnSync('unshare', unshareArgs(['true']), { encoding: 'utf8' });
  if (status === 0) return undefined;
  return `The peers run only in a network namespace that has nothing but loopback, and none could be made: ${error?.message ?? stderr.trim()}\nUse Linux with util-linux and iproute2, as root or with unprivileged user namespaces allowed.`;
}

export const launchIsolated = (command, options) => launch('unshare', unshareArgs(command), options);

export function assertIsolated() {
  const outward = Object.keys(networkInterfaces()).filter((name) => name !== 'lo');
  if (outward.length === 0) return;
  throw new Error(`No peer may start where ${outward[0]} is up. Use \`npm run bench -- --peers\`.`);
}
