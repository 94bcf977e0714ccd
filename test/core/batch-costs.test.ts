import { expect, test } from 'vitest';
import { BatchCosts } from '../../src/core/batching/costs.ts';

/** A run costs 4 ms and 4 ms a row. Other processes double the elapsed time of all but the shortest. */
function capOnASharedCore(knowsCpuTime) {
  let cpuMs;
  const costs = new BatchCosts(1, 16, 0, () => (knowsCpuTime ? cpuMs : undefined));
  for (const rows of [1, 2, 4, 8, 16]) {
    cpuMs = 4 + 4 * rows;
    costs.record(rows, rows === 1 ? cpuMs : 2 * cpuMs);
  }
  return costs.cap;
}

test("other processes' turns on the core do not shrink batches, when the engine tells its CPU time", () => {
  expect(capOnASharedCore(false)).toBe(1);
  expect(capOnASharedCore(true)).toBeGreaterThanOrEqual(16);
});
