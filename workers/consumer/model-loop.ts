// One turn at one model: keeps the pipeline fed from the lanes, and settles what comes out.
import { limits } from '../../src/core/limits.ts';
import type { Log } from '../../src/core/log.ts';
import type { ClaimedJob, Outcome, Turn } from '../../src/queue/leases/lease.ts';
import { Bell } from '../../src/core/wakeup.ts';
import { Pipeline, type PipelineListener } from './batcher.ts';
import type { Runner } from './runner.ts';

export interface DrainListener extends Omit<PipelineListener, 'onOutcome'> {
  /** Answers for a job that this slice should not run. */
  screen(job: ClaimedJob): Outcome | undefined;
  onIdle(): void;
}

/** A slice that has just started work gives idle ones this long to take the jobs behind. */
const COURTESY_MS = 15;
/**
 * While a batch runs, arrivals gather for this share of its time, to be claimed together and not one by one.
 * With the next batch already in hand they wait longer, and mostly come back with the exchange that settles it.
 */
const GATHER = { share: 0.2, msMin: 1, msMax: 20, msWellFed: 100 };

export class Drain {
  readonly startedAt = performance.now();
  /** Resolves once the turn has been left and the engine is free. */
  readonly done: Promise<void>;
  readonly #pipeline: Pipeline;
  readonly #bell = new Bell();
  readonly #outcomes: Outcome[] = [];
  /** When to claim next. Infinite while the queue has promised to wake us. */
  #claimAt = 0;
  #holdClaimsUntil = 0;
  #gatherMs = 0;
  #busySince: number | undefined;
  #closing = false;

  constructor(
    readonly turn: Turn,
    readonly runner: Runner,
    readonly listener: DrainListener,
    log: Log,
  ) {
    const { ring } = this.#bell;
    this.#pipeline = new Pipeline(
      runner,
      {
        onOutcome: (outcome) => {
          this.#outcomes.push(outcome);
          ring();
        },
        onSuccess: (work) => listener.onSuccess(work),
        onBatch: (batch) => {
          this.#holdClaimsUntil = 0;
          this.#gatherMs = Math.min(GATHER.msMax, batch.ms * GATHER.share);
          listener.onBatch(batch);
          ring();
        },
        onCrash: (culprit) => {
          this.#closing = true;
          listener.onCrash(culprit);
        },
      },
      log,
    );
    turn.listener = {
      onWake: () => {
        this.#claimAt = 0;
        if (!this.#pipeline.isEmpty && this.#gatherMs >= GATHER.msMin)
          this.#holdClaimsUntil =
            performance.now() + (this.#pipeline.isWellFed ? GATHER.msWellFed : this.#gatherMs);
        ring();
      },
      onDrop: (id) => {
        this.#pipeline.drop(id);
        ring();
      },
      onLost: () => {
        this.#pipeline.halt();
        this.close();
      },
    };
    this.done = this.#run();
  }

  get isIdle(): boolean {
    return this.#pipeline.isEmpty && this.#claimAt > 0;
  }

  /** Finishes the jobs that have reached the engine, and hands back the rest. */
  close(): void {
    this.#closing = true;
    this.#pipeline.shed();
    this.#bell.ring();
  }

  async #run(): Promise<void> {
    let idleSince = performance.now();
    while (!(this.#closing && this.#pipeline.isEmpty)) {
      const now = performance.now();
      const want = this.#closing || now < this.#holdClaimsUntil ? 0 : this.#pipeline.room;
      if (this.#outcomes.length > 0 || (want > 0 && now >= this.#claimAt)) {
        await this.#exchange(want);
        idleSince = performance.now();
        continue;
      }
      const lingersUntil = this.#pipeline.isEmpty ? idleSince + limits.lingerMs : now + limits.tickMs;
      if (now >= lingersUntil) break;
      const wakeAt = Math.min(
        lingersUntil,
        ...[this.#claimAt, this.#holdClaimsUntil].filter((at) => at > now),
      );
      await this.#bell.sleep(Math.ceil(wakeAt - now));
      // The rest of a batch's outcomes are a few promise steps behind the first.
      if (this.#outcomes.length > 0) await new Promise((resolve) => process.nextTick(resolve));
    }
    await this.turn.leave(this.#outcomes, this.#takeBusyMs());
  }

  async #exchange(want: number): Promise<void> {
    const outcomes = this.#outcomes.splice(0);
    const busy = !this.#pipeline.isEmpty;
    const busyMs = outcomes.length > 0 ? this.#takeBusyMs() : 0;
    // A wake-up during the call must not be overwritten by its reply.
    this.#claimAt = Infinity;
    const sentAt = performance.now();
    const claim = await this.turn.exchange({ outcomes, busyMs, want, busy });
    if (!claim) return this.close();

    const now = performance.now();
    this.#claimAt = Math.min(this.#claimAt, claim.parked ? now + (claim.nextStartMs ?? Infinity) : 0);
    if (claim.jobs.length > 0 && this.#pipeline.isEmpty) {
      this.#busySince = sentAt;
      this.#holdClaimsUntil = now + COURTESY_MS;
    }
    for (const job of claim.jobs) {
      const outcome: Outcome | undefined = this.#closing
        ? { id: job.id, state: 'queued' }
        : this.listener.screen(job);
      if (outcome) this.#outcomes.push(outcome);
      else this.#pipeline.add(job);
    }
    if (this.isIdle) this.listener.onIdle();
  }

  /** The time with jobs in hand since the last outcomes were sent. */
  #takeBusyMs(): number {
    const now = performance.now();
    const busyMs = now - (this.#busySince ?? now);
    this.#busySince = this.#pipeline.isEmpty ? undefined : now;
    return busyMs;
  }
}

/** Gives every waiting job of a model that nobody can serve the reason, instead of a silent wait. */
export async function refuseAll(turn: Turn, reason: string): Promise<void> {
  let outcomes: Outcome[] = [];
  do {
    const claim = await turn.exchange({ outcomes, busyMs: 0, want: limits.jobsPerWriteMax, busy: false });
    const report = { code: 'model_unavailable', error: reason } as const;
    outcomes = claim?.jobs.map(({ id }) => ({ id, state: 'failed', report })) ?? [];
  } while (outcomes.length > 0);
  await turn.leave();
}
