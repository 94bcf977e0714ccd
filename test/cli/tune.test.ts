import { expect, test } from 'vitest';
import { measureWithin } from '../../src/cli/commands/tune/measure.ts';
import { contenders, rank } from '../../src/cli/commands/tune/ranking.ts';
import { splitsOf } from '../../src/cli/commands/tune/splits.ts';
import { sliceSettings } from '../../src/core/config/slices.ts';
import { planSlices } from '../../workers/supervisor/plan.ts';
import { range } from '../support/loops.ts';

test.each([
  [1, null, {}, '1×1'],
  [6, null, {}, '1×6 1×4 2×3 3×2 6×1 5×1'],
  [64, 2, { count: 9 }, '1×2 2×1 1×1'],
  [2, null, { devices: 16, cores_each: 2 }, '1×16 2×8 4×4 8×2 16×1'],
  [8, null, { devices: [3, 5], slices_per_device: 2 }, '2×2 4×1'],
])('%i cores, a quota of %s and %o split as %s', (cores, quota, settings, expected) => {
  const machine = { cores: range(cores), quota, canPin: true, memoryBytes: 2 ** 36, cgroupMemoryBytes: null };
  const splits = splitsOf(sliceSettings.parse(settings), machine, {});
  expect(splits.map(({ count, each }) => `${count}×${each}`).join(' ')).toBe(expected);
  for (const split of splits)
    expect(planSlices(split.settings, machine, '', {}).slices).toHaveLength(split.count);
});

const entry = (split, rates, p99 = 10) => ({ split, rounds: rates.map((perSecond) => ({ perSecond, p99 })) });

test('one lucky round does not win, and one unlucky round is not final', () => {
  const entries = [entry('lucky', [150, 90, 91]), entry('steady', [100, 40, 101]), entry('slow', [50])];
  expect(rank(entries).map(({ entry }) => entry.split)).toEqual(['steady', 'lucky', 'slow']);
  expect(contenders(entries).map(({ split }) => split)).toEqual(['steady', 'lucky']);
});

test('a split over the latency target ranks below any within it', () => {
  const entries = [entry('far', [900], 90), entry('near', [500], 22), entry('within', [100], 19)];
  expect(rank(entries, 20).map(({ entry }) => entry.split)).toEqual(['within', 'near', 'far']);
  expect(contenders(entries, 20).map(({ split }) => split)).toEqual(['within', 'near']);
});

test('the search finds the most callers within a target, to a tenth', async () => {
  const at = async (callers) => ({ callers, p99: callers, perSecond: callers });
  for (const target of range(80)) {
    const { callers } = await measureWithin(target, 64, at);
    expect(callers).toBeLessThanOrEqual(Math.max(1, Math.min(64, target)));
    expect(callers).toBeGreaterThanOrEqual(0.9 * Math.min(64, target));
  }
});
