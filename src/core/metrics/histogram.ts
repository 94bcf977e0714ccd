// Histograms that many processes add to, as one shared counter for each bucket and one for the sum.
import type { Target } from '../job.ts';
import { byStage } from '../stages.ts';
import { type Totals, totalOf } from './counters.ts';

export interface HistogramKind {
  name: string;
  /** Each bucket's upper bound, ascending, and ending with Infinity. */
  bounds: readonly number[];
}

export const batchRows: HistogramKind = {
  name: 'batch_rows',
  bounds: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, Infinity],
};

/** From a small model's run to a backlog of an hour. */
const boundsMs = [
  ...[0.1, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500],
  ...[1, 2.5, 5, 10, 30, 60, 300, 3600, Infinity].map((seconds) => seconds * 1000),
];

export const stageMs = byStage((stage): HistogramKind => ({ name: `stage_${stage}_ms`, bounds: boundsMs }));

export const sendMs: HistogramKind = { name: 'send_ms', bounds: boundsMs.filter((ms) => ms >= 5) };

/** Finer, since the dashboard's percentiles are only as exact as a bucket is narrow. */
export const latencyMs: HistogramKind = {
  name: 'latency_ms',
  bounds: [
    ...[1, 10, 100, 1000, 10_000, 100_000].flatMap((ms) => [1, 1.5, 2, 3, 5, 7.5].map((step) => step * ms)),
    3_600_000,
    Infinity,
  ],
};

/** Collects observations between two flushes. It is on the path of every job, so it only adds. */
export class Histogram {
  readonly #counts: Uint32Array;
  #sum = 0;

  constructor(readonly kind: HistogramKind) {
    this.#counts = new Uint32Array(kind.bounds.length);
  }

  observe(value: number): void {
    const { bounds } = this.kind;
    let bucket = 0;
    while (value > (bounds[bucket] ?? Infinity)) bucket++;
    this.#counts[bucket] = (this.#counts[bucket] ?? 0) + 1;
    this.#sum += value;
  }

  flush(target: Target, add: (counter: string, amount: number) => void): void {
    const { name, bounds } = this.kind;
    for (const [bucket, count] of this.#counts.entries()) {
      if (count > 0) add(`${name}:${bounds[bucket]}|${target}`, count);
    }
    if (this.#sum > 0) add(`${name}:sum|${target}`, this.#sum);
    this.#counts.fill(0);
    this.#sum = 0;
  }
}

/** Each bucket's count includes those below it, as in Prometheus. */
export function readHistogram({ name, bounds }: HistogramKind, totals: Totals, target: Target) {
  let count = 0;
  const buckets = bounds.map((bound) => {
    count += totalOf(totals, `${name}:${bound}`, target);
    return { bound, count };
  });
  return { buckets, count, sum: totalOf(totals, `${name}:sum`, target) };
}
