// The ways to divide a machine that are worth trying. No I/O.
import type { Machine } from '../../../../workers/supervisor/machine.ts';
import { planSlices } from '../../../../workers/supervisor/plan.ts';
import type { Environment } from '../../../core/config/config.ts';
import type { SliceSettings } from '../../../core/config/slices.ts';

export interface Split {
  count: number;
  each: number;
  unit: 'core' | 'device';
  /** The user's own, with this split. */
  settings: SliceSettings;
}

/** Widths that leave nothing over, and powers of two, which runtimes favour. Widest first. */
function widthsOf(total: number): number[] {
  const all = Array.from({ length: total }, (_, index) => total - index);
  return all.filter((width) => total % width === 0 || Number.isInteger(Math.log2(width)));
}

export function splitsOf(given: SliceSettings, machine: Machine, environment: Environment): Split[] {
  const base = { ...given, count: undefined, cores_each: undefined, devices_each: 1 };
  // One slice has every core that may be used, and the planner refuses devices that are not there.
  const [whole] = planSlices({ ...base, count: 1 }, machine, '', environment).slices;
  if (given.devices !== undefined) {
    const total = Array.isArray(given.devices) ? given.devices.length : given.devices;
    return widthsOf(total).map((each) => {
      const count = Math.floor(total / each) * given.slices_per_device;
      return { count, each, unit: 'device', settings: { ...base, count, devices_each: each } };
    });
  }
  const total = whole?.threads ?? 1;
  const shapes = widthsOf(total).map((each) => ({ count: Math.floor(total / each), each }));
  // With a small model the gateway and Redis do most of the work, and gain from a core of their own.
  if (total > 1) shapes.push({ count: total - 1, each: 1 });
  return shapes.map(({ count, each }) => ({
    count,
    each,
    unit: 'core',
    settings: { ...base, count, cores_each: each },
  }));
}
