import type { BatchLimits } from './plan.ts';

/** A larger batch must be this much quicker per row to be worth its latency. */
const WORTHWHILE_GAIN = 1.02;
/** A batch may take this long, or a few times a single row if that is longer. */
const BATCH_MS_MAX = 120;
const SINGLE_RUNS_MAX = 3;
/** Interference only ever adds time, so the estimate is a minimum that is slowly forgotten. */
const FORGETTING = 1.02;
/** One batch in this many may be twice the cap, in case that has become the better size. */
const EXPLORE_EVERY = 32;

/** How long one model's batches take on one slice, by size, and so where growing them stops paying. */
export class BatchCosts {
  /** Milliseconds per unit, for batches of about 2^index units. */
  readonly #msPerUnit: (number | undefined)[] = [];
  #batches = 0;
  /** Read for every job, and changed only by `record`. */
  #limits: BatchLimits | undefined;

  /** `unit` is the cost of one row of the probe that timing starts with. */
  constructor(
    readonly unit: number,
    readonly maxRows: number,
    /** What every batch costs outside the engine. */
    readonly overheadMs = 0,
    /**
     * The CPU time of the batch just run, where known. The clock also counts the turns of other processes
     * on its core. A short batch can slip between those and a long one cannot, which favours short ones.
     */
    readonly lastCpuMs?: () => number | undefined,
  ) {}

  record(cost: number, elapsedMs: number): void {
    const ms = Math.min(elapsedMs, this.lastCpuMs?.() ?? elapsedMs);
    const units = cost / this.unit;
    const size = Math.round(Math.log2(units));
    if (!(size >= 0)) return;
    this.#batches++;
    this.#limits = undefined;
    this.#msPerUnit[size] = Math.min(
      (ms + this.overheadMs) / units,
      (this.#msPerUnit[size] ?? Infinity) * FORGETTING,
    );
  }

  get cap(): number {
    return this.limits.cost;
  }

  get limits(): BatchLimits {
    this.#limits ??= { cost: this.#bestCost(), rows: this.maxRows, waste: this.#wasteAllowed() };
    return this.#limits;
  }

  /** Whether a batch of 2^size units is worth timing, given those timed so far. */
  isWorthTiming(size: number): boolean {
    const [twoBack = Infinity, last = 0] = [this.#msPerUnit[size - 2], this.#msPerUnit[size - 1]];
    return (
      2 ** size <= this.maxRows &&
      last * WORTHWHILE_GAIN < twoBack &&
      (size < 2 || this.#affords(size, last / 2))
    );
  }

  /** The smallest size that is about as quick as any; one more if the largest tried is still the best. */
  #bestCost(): number {
    const quickest = Math.min(...this.#affordable().map(([, ms]) => ms));
    const [size = 0, ms = 0] = this.#affordable().find(([, ms]) => ms <= quickest * WORTHWHILE_GAIN) ?? [];
    const larger = this.#msPerUnit[size + 1];
    const isDue = larger === undefined || this.#batches % EXPLORE_EVERY === 0;
    // At best, an untried size takes no longer than this one.
    const explores = isDue && this.#affords(size + 1, Math.min(ms, larger ?? ms / 2));
    return this.unit * 2 ** (explores ? size + 1 : size);
  }

  #wasteAllowed(): number {
    const single = this.#msPerUnit[0] ?? 0;
    const quickest = Math.min(single, ...this.#affordable().map(([, ms]) => ms));
    const costOfARun = quickest > 0 ? (single / quickest - 1) * this.unit : 0;
    // A piece left out shares the cost of its run with others, so it is spared only part of that.
    return costOfARun / 4;
  }

  #affords(size: number, msPerUnit: number): boolean {
    return msPerUnit * 2 ** size <= Math.max(BATCH_MS_MAX, SINGLE_RUNS_MAX * (this.#msPerUnit[0] ?? 0));
  }

  #affordable(): [size: number, msPerUnit: number][] {
    return this.#msPerUnit.flatMap((ms, size) =>
      ms !== undefined && this.#affords(size, ms) ? [[size, ms]] : [],
    );
  }
}
