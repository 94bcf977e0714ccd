import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sliceSettings } from '../../src/core/config/slices.ts';
import { SetupError } from '../../src/core/errors.ts';
import { failuresAfter, restartDelayMs } from '../../workers/process/restarts.ts';
import { describeMachine } from '../../workers/supervisor/machine.ts';
import { planSlices } from '../../workers/supervisor/plan.ts';

const GiB = 2 ** 30;
const range = (length) => Array.from({ length }, (_, index) => index);

function plan(settings, { environment = {}, ...machine } = {}) {
  const whole = {
    cores: range(8),
    quota: null,
    canPin: true,
    memoryBytes: 64 * GiB,
    cgroupMemoryBytes: null,
  };
  return planSlices(sliceSettings.parse(settings), { ...whole, ...machine }, 'host', environment);
}

describe('the machine', () => {
  const machineWith = (files) =>
    describeMachine((path) => files[path] ?? '', { cores: 4, memoryBytes: 64 * GiB });

  test('under cgroup v2, has the tightest limit of any ancestor', () => {
    const machine = machineWith({
      '/proc/self/status': 'Name:\tnode\nCpus_allowed_list:\t0,2-3,8-63',
      '/sys/devices/system/cpu/online': '0-8',
      '/proc/self/cgroup': '0::/pod/app',
      '/proc/self/mountinfo':
        '30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate',
      '/sys/fs/cgroup/pod/app/cpu.max': 'max 100000',
      '/sys/fs/cgroup/pod/cpu.max': '250000 100000',
      '/sys/fs/cgroup/pod/app/memory.max': String(2 * GiB),
      '/sys/fs/cgroup/pod/memory.max': 'max',
    });
    expect(machine).toEqual({
      cores: [0, 2, 3, 8],
      quota: 2.5,
      memoryBytes: 2 * GiB,
      cgroupMemoryBytes: 2 * GiB,
    });
  });

  test("under cgroup v1, is read at the container's own mount", () => {
    const machine = machineWith({
      '/proc/self/cgroup': '4:memory:/docker/abc\n3:cpuset:/docker/abc\n2:cpu,cpuacct:/docker/abc',
      '/proc/self/mountinfo': [
        '1 0 0:1 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct',
        '2 0 0:2 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory',
      ].join('\n'),
      '/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us': '200000',
      '/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us': '100000',
      '/sys/fs/cgroup/memory/memory.limit_in_bytes': '9223372036854771712',
    });
    expect(machine).toMatchObject({ quota: 2, memoryBytes: 64 * GiB, cgroupMemoryBytes: null });
  });

  test('gives a slice both hyperthreads of a core', () => {
    const siblings = range(4).map((core) => [
      `/sys/devices/system/cpu/cpu${core}/topology/thread_siblings_list`,
      core % 2 ? '1,3' : '0,2',
    ]);
    const { slices } = plan({ count: 2 }, machineWith(Object.fromEntries(siblings)));
    expect(slices.map(({ cores }) => cores.join())).toEqual(['0,2', '1,3']);
  });
});

describe('cores', () => {
  test.each([
    [{}, { cores: range(2) }, [2, 1]],
    [{}, { cores: range(8) }, [4, 2]],
    [{}, { cores: range(64) }, [16, 4]],
    [{}, { cores: range(64), quota: 2.5 }, [2, 1]],
    [{}, { quota: 0.5 }, [1, 1]],
    [{}, { memoryBytes: GiB }, [2, 4]],
    [{ count: 3 }, {}, [3, 2]],
    [{ cores_each: 3 }, {}, [2, 3]],
    [{ provider: 'cuda' }, {}, [1, 8]],
    [{ count: 16, share_cores: true }, {}, [16, 1]],
  ])('%j on %j gives slices × threads of %j', (settings, machine, expected) => {
    const { slices } = plan(settings, machine);
    expect([slices.length, slices[0].threads]).toEqual(expected);
  });

  test('too many are refused with the arithmetic and its cause', () => {
    expect(() => plan({ count: 3, cores_each: 1 }, { cores: [0, 2] })).toThrow(
      '3 slices × 1 core = 3 cores, but this process may use 2 (its affinity is 0,2)',
    );
    expect(() => plan({ count: 2, cores_each: 2 }, { quota: 2 })).toThrow(
      "may use 2 (its cgroup's CPU quota is 2)",
    );
  });

  test('that cannot be pinned are limited by threads, with a warning', () => {
    const { slices, warnings } = plan({ count: 2 }, { canPin: false });
    expect(slices[0]).toMatchObject({ pinned: false, threads: 4 });
    expect(warnings).toEqual([expect.stringContaining('limited to 4 threads')]);
  });

  test('of any plan are disjoint, allowed and within the quota', () => {
    const small = fc.option(fc.integer({ min: 1, max: 6 }), { nil: undefined });
    const cores = fc.uniqueArray(fc.nat(63), { minLength: 1, maxLength: 40 });
    const quota = fc.option(fc.integer({ min: 10, max: 200 }).map((tenths) => tenths / 10));
    fc.assert(
      fc.property(small, small, cores, quota, (count, cores_each, cores, quota) => {
        const attempt = () => plan({ count, cores_each }, { cores, quota });
        const usable = Math.min(cores.length, Math.floor(quota ?? Infinity));
        if ((count ?? 1) * (cores_each ?? 1) > usable) {
          expect(attempt).toThrow(SetupError);
          return;
        }
        const { slices } = attempt();
        const given = slices.flatMap((slice) => slice.cores);
        expect(new Set(given).size).toBe(given.length);
        expect(cores).toEqual(expect.arrayContaining(given));
        expect(slices.length * slices[0].threads).toBeLessThanOrEqual(usable);
        for (const slice of slices) expect(slice.cores.length).toBeGreaterThanOrEqual(slice.threads);
      }),
      { seed: 2, numRuns: 300 },
    );
  });
});

describe('devices', () => {
  const devicesOf = (...args) => plan(...args).slices.map(({ devices }) => devices.join());

  test('are divided, or shared when asked', () => {
    expect(devicesOf({ devices: 5, devices_each: 2 })).toEqual(['0,1', '2,3']);
    expect(devicesOf({ devices: ['a', 7], slices_per_device: 2 })).toEqual(['a', '7', 'a', '7']);
    expect(devicesOf({ devices: 16 })).toHaveLength(16);
  });

  test('stay within those that this process was given', () => {
    const environment = { CUDA_VISIBLE_DEVICES: '4-5,7' };
    expect(devicesOf({ devices: 3 }, { environment })).toEqual(['4', '5', '7']);
    expect(() => plan({ devices: 4 }, { environment })).toThrow('gives this process 3');
  });

  test.each([
    [{ devices: 16, count: 5, devices_each: 4 }, '5 slices × 4 devices = 20 devices, but there are 16'],
    [{ devices: 2, devices_each: 4 }, '1 slice × 4 devices = 4 devices, but there are 2'],
    [{ devices: [0, '0'] }, 'lists 0 twice'],
    [{ devices_each: 2 }, 'need slices.devices'],
    [{ devices: 1e9 }, 'up to 1024'],
  ])('%j is refused', (settings, reason) => {
    expect(() => plan(settings)).toThrow(reason);
  });
});

test('restarts are immediate at first, then back off to a ceiling, and start over after a steady run', () => {
  expect([1, 2, 3, 4, 2000].map(restartDelayMs)).toEqual([0, 250, 500, 1000, 30_000]);
  expect([failuresAfter(5, 100), failuresAfter(5, 60_000)]).toEqual([6, 1]);
});
