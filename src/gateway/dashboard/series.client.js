// From readings of running totals to the points of a chart.
/** @import { Activity } from '../openapi/replies.ts' */

/** @typedef {Activity & {at: number}} Reading */

/** A longer silence is drawn as a gap. */
const GAP_MS = 5000;

/**
 * Interpolates within a bucket, as Prometheus does.
 * @param {number} share @param {number[]} bounds @param {number[]} counts Cumulative, and one more than the bounds.
 */
function quantile(share, bounds, counts) {
  const rank = share * (counts.at(-1) ?? 0);
  if (rank <= 0) return null;
  const bucket = counts.findIndex((count) => count >= rank);
  const [low, below] = [bounds[bucket - 1] ?? 0, counts[bucket - 1] ?? 0];
  return low + (((bounds[bucket] ?? low) - low) * (rank - below)) / ((counts[bucket] ?? 0) - below);
}

/** @param {Reading} before @param {Reading} after @param {string} chosen A target, or '' for all. */
export function pointBetween(before, after, chosen) {
  const targets = after.targets.filter(({ target }) => !chosen || target === chosen);
  const earlier = new Map(before.targets.map((each) => [each.target, each]));
  /** A total that fell was lost with Redis. @param {(totals: Activity['targets'][number]) => number} read */
  const growth = (read) =>
    targets.reduce((sum, now) => sum + Math.max(0, read(now) - read(earlier.get(now.target) ?? now)), 0);

  const seconds = (after.at - before.at) / 1000;
  const isGap = after.at - before.at > GAP_MS;
  const counts = [...after.latency_bounds, Infinity].map((_, bucket) =>
    growth((totals) => totals.latency_counts[bucket] ?? 0),
  );
  return {
    at: after.at,
    arrivals: isGap ? null : growth((totals) => totals.accepted) / seconds,
    completions: isGap ? null : growth((totals) => totals.finished) / seconds,
    backlog: isGap ? null : targets.reduce((sum, { queued }) => sum + queued, 0),
    median: isGap ? null : quantile(0.5, after.latency_bounds, counts),
    tail: isGap ? null : quantile(0.95, after.latency_bounds, counts),
  };
}

/** @typedef {ReturnType<typeof pointBetween>} Point */
