const firstMs = 250;
const delayMsMax = 30_000;
/** A process that lived this long was not in a crash loop. */
const steadyMs = 10_000;

/** Nothing after one failure, then doubling. */
export const backoffMs = (failures: number): number =>
  failures <= 1 ? 0 : Math.min(delayMsMax, firstMs * 2 ** (failures - 2));

/** Failures in a row, counting the death of a process that lived for `livedMs`. */
export const failuresAfter = (failures: number, livedMs: number): number =>
  livedMs >= steadyMs ? 1 : failures + 1;
