// One turn at one upstream: claims jobs just ahead of the pace, gets them permits, and settles what comes back.
import { limits } from '../../src/core/limits.ts';
import { refusalOfCost } from '../../src/core/relay/pacing.ts';
import { type Permit, Permits } from '../../src/queue/relay/permits.ts';
import type { ClaimedJob, Outcome, Turn } from '../../src/queue/leases/lease.ts';
import { Bell } from '../../src/core/wakeup.ts';
import { Errand } from './upstream-call.ts';
import type { Upstream } from './upstream.ts';

/** What one worker has in flight to one upstream. Past either bound, jobs stay queued. */
const FLIGHTS_MAX = 1024;
const FLIGHT_BYTES_MAX = 256 * 1024 * 1024;
/** Jobs claimed at once while permits come with no wait. A claimed job can no longer be overtaken. */
const AHEAD_MAX = 32;
/** A turn that waits for a permit asks at least this often, to keep its place in the line. */
const ASK_EVERY_MS = 250;
/** A permit lasts this long, plus the round trips to Redis. Its call counts against the limits for that much longer. */
const VALID_MS = { least: 10, most: 5000 };

export class Dispatch {
  /** Resolves once the turn has been left. */
  readonly done: Promise<void>;
  readonly #permits: Permits;
  readonly #bell = new Bell();
  readonly #waiting: Errand[] = [];
  readonly #flying = new Set<Errand>();
  readonly #outcomes: Outcome[] = [];
  /** When to claim next. Infinite while the queue has promised to wake us. */
  #claimAt = 0;
  #askAt = 0;
  #ahead = 1;
  #roundTripMs = 1;
  #busySince: number | undefined;
  #closing = false;

  constructor(
    readonly turn: Turn,
    readonly upstream: Upstream,
  ) {
    this.#permits = new Permits(turn, upstream.limits, upstream.settings.concurrency);
    turn.listener = {
      onWake: () => {
        this.#claimAt = this.#askAt = 0;
        this.#bell.ring();
      },
      // A waiting errand is left for the permit script to turn down, which also gives up its place in the line.
      onDrop: (id) => {
        for (const errand of this.#flying) if (errand.job.id === id) errand.abandon();
        turn.listener?.onWake();
      },
      onLost: () => {
        for (const errand of this.#flying) errand.abandon();
        this.close();
      },
    };
    this.done = this.#run();
  }

  /** Finishes the calls in flight, and hands back the rest. */
  close(): void {
    this.#closing = true;
    this.#bell.ring();
  }

  get #isEmpty(): boolean {
    return this.#waiting.length + this.#flying.size === 0;
  }

  get #room(): number {
    if (this.#closing || this.#waiting.length > 0) return 0;
    const bytes = [...this.#flying].reduce((sum, { job }) => sum + job.payload.length, 0);
    return bytes < FLIGHT_BYTES_MAX ? Math.min(this.#ahead, FLIGHTS_MAX - this.#flying.size) : 0;
  }

  async #run(): Promise<void> {
    let activeAt = performance.now();
    for (;;) {
      if (this.#closing) this.#handBack(0);
      if (this.#closing && this.#isEmpty) break;
      if (this.#waiting.length > 0 && performance.now() >= this.#askAt) await this.#ask();

      const now = performance.now();
      const want = this.#room;
      if (this.#outcomes.length > 0 || (want > 0 && now >= this.#claimAt)) {
        await this.#exchange(want);
        activeAt = performance.now();
        continue;
      }
      const lingersUntil = this.#isEmpty ? activeAt + limits.lingerMs : now + limits.tickMs;
      if (now >= lingersUntil) break;
      const dueAt = this.#waiting.length > 0 ? this.#askAt : want > 0 ? this.#claimAt : Infinity;
      await this.#bell.sleep(Math.max(0, Math.ceil(Math.min(lingersUntil, dueAt) - now)));
    }
    await this.turn.leave(this.#outcomes, this.#takeBusyMs());
  }

  async #exchange(want: number): Promise<void> {
    const outcomes = this.#outcomes.splice(0);
    const busyMs = outcomes.length > 0 ? this.#takeBusyMs() : 0;
    // A wake-up during the call must not be overwritten by its reply.
    this.#claimAt = Infinity;
    // Calls in flight leave a worker as free as an idle one.
    const claim = await this.turn.exchange({ outcomes, busyMs, want, busy: false });
    if (!claim) return this.close();

    const now = performance.now();
    this.#claimAt = Math.min(this.#claimAt, claim.parked ? now + (claim.nextStartMs ?? Infinity) : 0);
    if (claim.parked) this.#ahead = 1;
    if (claim.jobs.length === 0) return;
    this.#busySince ??= now;
    this.#askAt = 0;
    for (const job of claim.jobs) this.#admit(job);
  }

  /** The gateway has checked the cost, but perhaps against limits that have changed since. */
  #admit(job: ClaimedJob): void {
    const errand = new Errand(job, this.upstream, this.#permits);
    const refusal = refusalOfCost(errand.applicant.cost, this.upstream.limits, this.upstream.name);
    if (!refusal) this.#waiting.push(errand);
    else
      this.#outcomes.push({
        id: job.id,
        state: 'failed',
        report: { code: refusal.code, error: refusal.message },
      });
  }

  async #ask(): Promise<void> {
    const asking = [...this.#waiting];
    const lapses = Math.max(...asking.map((errand) => errand.lapses));
    const validMs = Math.min(VALID_MS.most, (VALID_MS.least + 2 * this.#roundTripMs) * 2 ** lapses);
    const askedAt = performance.now();
    this.#askAt = askedAt + ASK_EVERY_MS;
    const applicants = asking.map(({ applicant }) => applicant);
    const grants = await this.#permits.take(applicants, validMs).catch(() => undefined);
    if (!grants) return;

    const { permits, waitMs } = grants;
    const now = performance.now();
    this.#roundTripMs += (Math.min(now - askedAt, 2 * this.#roundTripMs) - this.#roundTripMs) / 8;
    this.#askAt = Math.min(this.#askAt, now + waitMs);
    this.#ahead = Math.min(AHEAD_MAX, Math.max(1, permits.length * (waitMs === 0 ? 2 : 1)));
    for (const [index, errand] of asking.slice(0, permits.length).entries()) {
      this.#waiting.splice(this.#waiting.indexOf(errand), 1);
      const permit = permits[index];
      if (permit && !this.turn.ended) void this.#fly(errand, permit, askedAt + validMs);
      else errand.abandon();
    }
    if (waitMs > limits.tickMs) this.#handBack(1);
  }

  async #fly(errand: Errand, permit: Permit, lapsesAt: number): Promise<void> {
    this.#flying.add(errand);
    const end = await errand.run(permit, lapsesAt);
    this.#flying.delete(errand);
    if (end === 'lapsed') {
      this.#waiting.unshift(errand);
      this.#askAt = 0;
    } else if (end !== 'abandoned') {
      this.#outcomes.push(end);
    }
    this.#bell.ring();
  }

  /** Returns the waiting jobs to their lanes, but for the first `kept`. */
  #handBack(kept: number): void {
    for (const errand of this.#waiting.splice(kept)) {
      errand.abandon();
      this.#outcomes.push({ id: errand.job.id, state: 'queued' });
    }
  }

  /** The time with jobs in hand since the last outcomes were sent. */
  #takeBusyMs(): number {
    const now = performance.now();
    const busyMs = now - (this.#busySince ?? now);
    this.#busySince = this.#isEmpty ? undefined : now;
    return busyMs;
  }
}
