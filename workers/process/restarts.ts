import { backoffMs } from '../../src/core/backoff.ts';

/** A process that lived this long was not in a crash loop. */
const STEADY_MS = 10_000;

/** Nothing after one failure, then doubling. */
export const restartDelayMs = (failures: number): number =>
  failures <= 1 ? 0 : backoffMs(failures - 1, 250, 30_000);

/** Failures in a row, counting the death of a process that lived for `livedMs`. */
export const failuresAfter = (failures: number, livedMs: number): number =>
  livedMs >= STEADY_MS ? 1 : failures + 1;
