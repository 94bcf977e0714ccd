// A lease on one model: keeps the batcher fed from the lanes, and settles what comes out.
import { limits } from '../../src/core/limits.ts';
import type { Log } from '../../src/core/log.ts';
import type { Claim, ClaimedJob, JobOutcome, Lease } from '../../src/queue/leases/lease.ts';
import { LeaseLoop } from '../../src/queue/leases/lease-loop.ts';
import { Batcher, type BatcherListener } from './batcher.ts';
import type { Runner } from './runner.ts';

export interface ModelLoopListener extends Omit<BatcherListener, 'onOutcome'> {
  /** Answers for a job that this slice should not run. */
  screen(job: ClaimedJob): JobOutcome | undefined;
  onIdle(): void;
}

/** A slice that has just started work gives idle ones this long to take the jobs behind. */
const COURTESY_MS = 15;
/**
 * While a batch runs, arrivals gather for this share of its time, to be claimed together and not one by one.
 * With the next batch already in hand they wait longer, and mostly come back with the call that settles it.
 */
const GATHER = { share: 0.2, msMin: 1, msMax: 20, msWellFed: 100 };

export class ModelLoop extends LeaseLoop {
  readonly startedAt = performance.now();
  readonly #batcher: Batcher;
  #holdClaimsUntil = 0;
  #gatherMs = 0;

  constructor(
    lease: Lease,
    readonly runner: Runner,
    readonly listener: ModelLoopListener,
    log: Log,
  ) {
    super(lease);
    const events: BatcherListener = {
      onOutcome: (outcome) => this.settle(outcome),
      onSuccess: (active) => listener.onSuccess(active),
      onBatch: (batch) => {
        this.#holdClaimsUntil = 0;
        this.#gatherMs = Math.min(GATHER.msMax, batch.ms * GATHER.share);
        listener.onBatch(batch);
        this.wakeup.wake();
      },
      onCrash: (culprit) => {
        this.isClosing = true;
        listener.onCrash(culprit);
      },
    };
    this.#batcher = new Batcher(runner, events, log);
    this.start();
  }

  get isIdle(): boolean {
    return this.isEmpty && this.claimAt > 0;
  }

  override close(): void {
    super.close();
    this.#batcher.shed();
  }

  override onWake(): void {
    if (!this.isEmpty && this.#gatherMs >= GATHER.msMin)
      this.#holdClaimsUntil =
        performance.now() + (this.#batcher.isWellFed ? GATHER.msWellFed : this.#gatherMs);
    super.onWake();
  }

  override onLost(): void {
    this.#batcher.halt();
    super.onLost();
  }

  onDrop(id: string): void {
    this.#batcher.drop(id);
    this.wakeup.wake();
  }

  protected get isEmpty(): boolean {
    return this.#batcher.isEmpty;
  }

  protected get isBusy(): boolean {
    return !this.isEmpty;
  }

  protected rowsWanted(now: number): number {
    return now < this.#holdClaimsUntil ? 0 : this.#batcher.rowsWanted;
  }

  protected dueAt(now: number): number {
    return now < this.#holdClaimsUntil ? this.#holdClaimsUntil : Infinity;
  }

  protected accept({ jobs }: Claim): void {
    if (jobs.length > 0 && this.isEmpty) this.#holdClaimsUntil = performance.now() + COURTESY_MS;
    for (const job of jobs) {
      const outcome = this.isClosing ? ({ id: job.id, state: 'queued' } as const) : this.listener.screen(job);
      if (outcome) this.settle(outcome);
      else this.#batcher.add(job);
    }
    if (this.isIdle) this.listener.onIdle();
  }
}

/** Gives every waiting job of a model that nobody can serve the reason, instead of a silent wait. */
export async function refuseAll(lease: Lease, reason: string): Promise<void> {
  let outcomes: JobOutcome[] = [];
  do {
    const claim = await lease.settleAndClaim({
      outcomes,
      busyMs: 0,
      want: limits.jobsPerWriteMax,
      busy: false,
    });
    const report = { code: 'model_unavailable', error: reason } as const;
    outcomes = claim?.jobs.map(({ id }) => ({ id, state: 'failed', report })) ?? [];
  } while (outcomes.length > 0);
  await lease.leave();
}
