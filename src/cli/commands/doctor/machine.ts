// Findings about Node, the cores and the memory. No I/O.
import manifest from '../../../../package.json' with { type: 'json' };
import type { Machine } from '../../../../workers/supervisor/machine.ts';
import type { Plan } from '../../../../workers/supervisor/plan.ts';
import type { Config } from '../../../core/config/config.ts';
import { counted, formatBytes } from '../../../core/text.ts';
import { type Finding, fail, ok, warn } from './finding.ts';

/** A gateway, a Redis and one slice with a small model. */
const MEMORY_BYTES_MIN = 768 * 2 ** 20;

export function checkNode(version: string): Finding {
  const oldest = manifest.engines.node.replace('>=', '');
  return version.localeCompare(oldest, 'en', { numeric: true }) >= 0
    ? ok('node', version)
    : fail('node', `${version} is older than ${oldest}.`, 'Install Node 22 or later.');
}

function fixFor(warning: string): Finding {
  if (warning.includes('taskset'))
    return warn('cores', warning, 'On Linux, install util-linux. Elsewhere there is no pinning.');
  return warning.includes('memory')
    ? warn('memory', warning, 'Lower slices.memory_limit or slices.count.')
    : warn('cores', warning, 'Lower slices.count, or accept it with slices.share_cores = true.');
}

export function checkPlan({ slices, warnings }: Plan, { cores, quota }: Machine): Finding[] {
  const { threads = 1, devices = [] } = slices[0] ?? {};
  const each = [counted(threads, 'thread'), devices.length > 0 && counted(devices.length, 'device')].filter(
    Boolean,
  );
  const limit = quota === null ? '' : ` under a quota of ${Number(quota.toFixed(2))}`;
  const plan = `${counted(cores.length, 'core')}${limit}: ${counted(slices.length, 'slice')} of ${each.join(' and ')}`;
  return [ok('cores', plan), ...warnings.map(fixFor)];
}

export function checkMemory(
  { redis, queue }: Config,
  { memoryBytes, cgroupMemoryBytes }: Machine,
  plan?: Plan,
): Finding {
  const total = `${formatBytes(memoryBytes)}${cgroupMemoryBytes === null ? '' : " (the cgroup's limit)"}`;
  if (memoryBytes < MEMORY_BYTES_MIN) {
    return warn(
      'memory',
      `${total} leaves little for a model.`,
      'Give the machine or container 1 GiB or more.',
    );
  }
  if (!redis.url && queue.max_bytes > memoryBytes / 2) {
    return warn(
      'memory',
      `A full queue (${formatBytes(queue.max_bytes)}) would take most of ${total}.`,
      `Set queue.max_bytes = "${Math.floor(memoryBytes / 4 / 2 ** 20)}MiB", or add memory.`,
    );
  }
  const [slice] = plan?.slices ?? [];
  return ok('memory', slice ? `${total}; ${formatBytes(slice.memoryBytes)} for each slice's models` : total);
}
