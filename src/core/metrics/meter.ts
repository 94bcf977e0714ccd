// One slice's measurements of one model.
import type { Job, Target, Timings } from '../job.ts';
import { limits } from '../limits.ts';
import { byStage, RECENT_MS, type StageTotals, sumStages } from '../stages.ts';
import { batchRows, Histogram, latencyMs, stageMs } from './histogram.ts';

/** A job that has succeeded. Its two instants are on the slice's own clock. */
export interface TimedJob {
  job: Pick<Job, 'createdAt' | 'startAt' | 'startedAt'>;
  timings: Timings;
  preparingFrom: number;
  finishingFrom: number;
}

/** The time that spans cover, counting an overlap once. */
class Coverage {
  readonly #starts: number[] = [];
  readonly #ends: number[] = [];
  #until = 0;

  add(from: number, ms: number): void {
    this.#starts.push(from);
    this.#ends.push(from + ms);
  }

  /** Sorting starts and ends apart pairs them differently, and covers the same time. */
  take(): number {
    const starts = Float64Array.from(this.#starts.splice(0)).sort();
    const ends = Float64Array.from(this.#ends.splice(0)).sort();
    return ends.reduce((covered, end, index) => {
      const from = Math.max(starts[index] ?? end, this.#until);
      this.#until = Math.max(this.#until, end);
      return covered + Math.max(0, end - from);
    }, 0);
  }
}

export class Meter {
  readonly #stages = byStage((stage) => new Histogram(stageMs[stage]));
  readonly #latency = new Histogram(latencyMs);
  readonly #latencyByVersion = new Map<string, Histogram>();
  readonly #rows = new Histogram(batchRows);
  readonly #preparing = new Coverage();
  readonly #finishing = new Coverage();
  #tick = sumStages([]);
  #ticks: StageTotals[] = [];

  constructor(readonly target: Target) {}

  get recent(): StageTotals {
    return sumStages(this.#ticks);
  }

  /** The stages are written out, since a loop over their names costs several times as much. */
  addJob(
    { job, timings: { prepareMs, runMs, finishMs }, preparingFrom, finishingFrom }: TimedJob,
    version = '',
  ): void {
    const { createdAt, startAt, startedAt = startAt } = job;
    const smoothing = startAt - createdAt;
    const queue = Math.max(0, startedAt - startAt + finishingFrom - preparingFrom - prepareMs - runMs);
    this.#stages.smoothing.observe(smoothing);
    this.#stages.queue.observe(queue);
    this.#stages.prepare.observe(prepareMs);
    this.#stages.run.observe(runMs);
    this.#stages.finish.observe(finishMs);
    const total = smoothing + queue + prepareMs + runMs + finishMs;
    this.#latency.observe(total);
    const ofVersion = this.#latencyByVersion.get(version) ?? new Histogram(latencyMs);
    this.#latencyByVersion.set(version, ofVersion);
    ofVersion.observe(total);

    const tick = this.#tick;
    tick.jobs++;
    tick.smoothing += smoothing;
    tick.queue += queue;
    tick.prepare += prepareMs;
    tick.run += runMs;
    tick.finish += finishMs;
    this.#preparing.add(preparingFrom, prepareMs);
    this.#finishing.add(finishingFrom, finishMs);
  }

  addBatch(rows: number, ms: number): void {
    this.#rows.observe(rows);
    this.#tick.running += ms;
  }

  flush(add: (counter: string, amount: number) => void): void {
    for (const histogram of [...Object.values(this.#stages), this.#latency, this.#rows]) {
      histogram.flush(this.target, add);
    }
    for (const [version, histogram] of this.#latencyByVersion)
      histogram.flush(`${this.target}@${version}`, add);
    this.#latencyByVersion.clear();
  }

  endTick(): void {
    const tick = { ...this.#tick, preparing: this.#preparing.take(), finishing: this.#finishing.take() };
    this.#ticks = [...this.#ticks, tick].slice(-RECENT_MS / limits.tickMs);
    this.#tick = sumStages([]);
  }
}
