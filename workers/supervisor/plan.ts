// Divides a machine into slices, or refuses with the arithmetic.
import type { Environment } from '../../src/core/config/config.ts';
import type { SliceSettings } from '../../src/core/config/slices.ts';
import { SetupError } from '../../src/core/errors.ts';
import type { SlicePlan } from '../../src/core/resolved-model.ts';
import { formatBytes } from '../../src/core/text.ts';
import { type Machine, parseRanges } from './machine.ts';

export interface Plan {
  slices: SlicePlan[];
  /** What the operator should know about a plan that is allowed. */
  warnings: string[];
}

/** Far above any real host, and low enough that a stray digit does not start a million processes. */
const SLICES_MAX = 1024;
/** A consumer, an engine and a small model. The default plan leaves each slice this much. */
const SLICE_BYTES_MIN = 512 * 2 ** 20;
/** The rest is for Redis, the gateway and the consumers themselves. */
const ENGINES_SHARE_OF_MEMORY = 0.7;

const plural = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`;

function deviceIds(
  { devices, devices_each, slices_per_device, device_env }: SliceSettings,
  given = '',
): string[] {
  if (devices === undefined) {
    if (devices_each === 1 && slices_per_device === 1) return [];
    throw new SetupError('slices.devices_each and slices.slices_per_device need slices.devices. Set it too.');
  }
  if (Array.isArray(devices)) {
    const repeated = devices.find((id, index) => devices.indexOf(id) !== index);
    if (repeated === undefined) return devices;
    throw new SetupError(`slices.devices lists ${repeated} twice. To share a device, set slices_per_device.`);
  }
  if (given.trim() === '') return Array.from({ length: devices }, (_, index) => String(index));

  // A scheduler that gave this process some of the host's devices named them in the same variable.
  const ours = given
    .split(',')
    .flatMap((id) => (/^\d+-\d+$/.test(id) ? parseRanges(id).map(String) : id.trim()));
  if (ours.length >= devices) return ours.slice(0, devices);
  throw new SetupError(
    `slices.devices is ${devices}, but ${device_env}=${given} gives this process ${ours.length}. Lower it, or unset the variable.`,
  );
}

/** Each slice's devices. Slices spread over the devices before any two share. */
function shareDevices(settings: SliceSettings, ids: string[]): string[][] {
  const { devices_each: each, slices_per_device: sharers } = settings;
  const sets = Math.floor(ids.length / each);
  const count = settings.count ?? Math.max(1, sets * sharers);
  if (count > sets * sharers) {
    const sharing = sharers > 1 ? `, shared by ${sharers},` : '';
    throw new SetupError(
      `${plural(count, 'slice')} × ${plural(each, 'device')}${sharing} = ${plural(Math.ceil(count / sharers) * each, 'device')}, ` +
        `but there are ${ids.length}. Lower slices.count or slices.devices_each, or raise slices.slices_per_device.`,
    );
  }
  return Array.from({ length: count }, (_, index) => ids.slice((index % sets) * each).slice(0, each));
}

/** Narrow slices give the most throughput; wider ones keep a big host from holding dozens of copies. */
function defaultCount(settings: SliceSettings, usable: number, { memoryBytes }: Machine): number {
  // Without `devices`, several slices would each take the whole accelerator.
  if (settings.provider !== 'cpu') return 1;
  const width = settings.cores_each ?? (usable <= 4 ? 1 : usable <= 16 ? 2 : 4);
  const fitInMemory = memoryBytes / (settings.memory_limit ?? SLICE_BYTES_MIN);
  return Math.max(1, Math.floor(Math.min(usable / width, fitInMemory)));
}

function tooFewCores(count: number, each: number, usable: number, { cores, quota }: Machine): SetupError {
  const reason =
    usable < cores.length
      ? `its cgroup's CPU quota is ${Number(quota?.toFixed(2))}`
      : `its affinity is ${cores.toSorted((a, b) => a - b).join(',')}`;
  const sharing = each <= usable ? ', or set slices.share_cores = true' : '';
  return new SetupError(
    `${plural(count, 'slice')} × ${plural(each, 'core')} = ${plural(count * each, 'core')}, but this process may use ` +
      `${usable} (${reason}). Lower slices.count or slices.cores_each${sharing}.`,
  );
}

function shareCores(settings: SliceSettings, count: number, usable: number, machine: Machine) {
  const threads = settings.cores_each ?? Math.max(1, Math.floor(usable / count));
  // Accelerators do the computing, so a host may have more of them than cores.
  const outnumbered = settings.devices !== undefined && settings.cores_each === undefined && count > usable;
  const shared = settings.share_cores || outnumbered;
  if ((shared ? threads : count * threads) > usable)
    throw tooFewCores(shared ? 1 : count, threads, usable, machine);

  // Under a quota, every container pinning to the first few cores would crowd them and leave the rest idle.
  const width = Math.floor((threads * machine.cores.length) / usable);
  const coresOf = (index: number) =>
    shared ? machine.cores : machine.cores.slice(index * width).slice(0, width);
  return { threads, outnumbered, coresOf };
}

export function planSlices(
  settings: SliceSettings,
  machine: Machine,
  hostId: string,
  environment: Environment,
): Plan {
  const asked = [settings.count ?? 1, settings.slices_per_device, Number(settings.devices) || 1];
  if (Math.max(...asked) > SLICES_MAX)
    throw new SetupError(`A host takes up to ${SLICES_MAX} slices and devices.`);

  const usable = Math.max(1, Math.min(machine.cores.length, Math.floor(machine.quota ?? Infinity)));
  const ids = deviceIds(settings, environment[settings.device_env]);
  const devices = ids.length > 0 ? shareDevices(settings, ids) : undefined;
  const count = devices?.length ?? settings.count ?? defaultCount(settings, usable, machine);
  const { threads, outnumbered, coresOf } = shareCores(settings, count, usable, machine);
  const memoryBytes =
    settings.memory_limit ?? Math.floor((machine.memoryBytes * ENGINES_SHARE_OF_MEMORY) / count);

  const slices = Array.from({ length: count }, (_, index) => ({
    id: `${hostId}/${index}`,
    index,
    cores: coresOf(index).toSorted((a, b) => a - b),
    threads,
    pinned: machine.canPin,
    devices: devices?.[index] ?? [],
    deviceEnv: settings.device_env,
    provider: settings.provider,
    exclusive: settings.exclusive,
    maxModels: settings.max_models ?? null,
    memoryBytes,
    memoryEnforced: settings.memory_limit !== undefined,
    cgroupMemoryBytes: machine.cgroupMemoryBytes,
  }));
  const warnings = [
    !machine.canPin &&
      `Slices cannot be pinned without a working taskset; each is limited to ${plural(threads, 'thread')}.`,
    outnumbered &&
      !settings.share_cores &&
      `${count} slices outnumber ${plural(usable, 'core')}, so they share them.`,
    count * memoryBytes > machine.memoryBytes &&
      `${plural(count, 'slice')} × ${formatBytes(memoryBytes)} is more than the ${formatBytes(machine.memoryBytes)} of memory here.`,
  ];
  return { slices, warnings: warnings.filter((warning) => warning !== false) };
}
