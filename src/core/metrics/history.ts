// From stored steps to the points of a chart.
import type { HistoryStep } from '../history.ts';
import { latencyMs } from './histogram.ts';

/** In seconds. Interpolates within a bucket, as Prometheus does. */
export function latencyAt(share: number, counts: Record<string, number> = {}): number | null {
  let rank = share * Object.values(counts).reduce((sum, count) => sum + count, 0);
  let low = 0;
  for (const bound of latencyMs.bounds) {
    const count = counts[bound] ?? 0;
    const width = Number.isFinite(bound) ? bound - low : 0;
    if (count > 0 && rank <= count) return Math.round(1000 * (low + (width * rank) / count)) / 1e6;
    rank -= count;
    low = bound;
  }
  return null;
}

/** One point for each step that was observed. `own` are the steps of a target, or `observed` itself. */
export function historyPoints(observed: HistoryStep[], own: HistoryStep[]) {
  const byTime = new Map(own.map((step) => [step.at, step]));
  return observed.map(({ at, ms = 0 }) => {
    const { accepted = 0, finished = 0, failed = 0, backlog = 0, latency } = byTime.get(at) ?? {};
    return {
      at: new Date(at).toISOString(),
      seconds: ms / 1000,
      accepted,
      finished,
      failed,
      backlog,
      median_time: latencyAt(0.5, latency),
      p95_time: latencyAt(0.95, latency),
    };
  });
}
