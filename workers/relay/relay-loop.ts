// A lease on one upstream: claims jobs just ahead of the pace, gets them permits, and settles what comes back.
// A call that must wait stays in hand, and the worker goes on claiming from the lanes that need not.
import { limits } from '../../src/core/limits.ts';
import type { Claim, ClaimedJob, Lease } from '../../src/queue/leases/lease.ts';
import { LeaseLoop } from '../../src/queue/leases/lease-loop.ts';
import { type Permit, Permits } from '../../src/queue/relay/permits.ts';
import type { Upstream } from './upstream.ts';
import { UpstreamCall } from './upstream-call.ts';
import { lanesToSkip } from './waiting.ts';

/** What one worker has in hand for one upstream. Past either bound, jobs stay queued. */
const FLIGHTS_MAX = 1024;
const FLIGHT_BYTES_MAX = 256 * 1024 * 1024;
/** Jobs claimed at once while permits come with no wait. A claimed job can no longer be overtaken. */
const AHEAD_MAX = 32;
/** A lease that waits for a permit asks at least this often, to keep its place in the line. */
const ASK_EVERY_MS = 250;
/** A permit lasts this long, plus the round trips to Redis. Its call counts against the limits for that much longer. */
const VALID_MS = { least: 10, most: 5000 };

export class RelayLoop extends LeaseLoop {
  /** Calls in flight leave a worker as free as an idle one. */
  protected readonly isBusy = false;
  readonly #permits: Permits;
  #waiting: UpstreamCall[] = [];
  readonly #flying = new Set<UpstreamCall>();
  #askAt = 0;
  #ahead = 1;
  #roundTripMs = 1;

  constructor(
    lease: Lease,
    readonly upstream: Upstream,
  ) {
    super(lease);
    this.#permits = new Permits(lease, upstream.plan);
    this.start();
  }

  override onWake(): void {
    this.#askAt = 0;
    super.onWake();
  }

  override onLost(): void {
    for (const call of this.#flying) call.abandon();
    super.onLost();
  }

  /** A waiting call is left for the permit script to turn down, which also gives up its place in the line. */
  onDrop(id: string): void {
    for (const call of this.#flying) if (call.job.id === id) call.abandon();
    this.onWake();
  }

  protected get isEmpty(): boolean {
    return this.#waiting.length + this.#flying.size === 0;
  }

  protected rowsWanted(): number {
    if (this.skip?.high && this.skip.low) return 0;
    const bytes = [...this.#waiting, ...this.#flying].reduce((sum, { job }) => sum + job.payload.length, 0);
    return bytes < FLIGHT_BYTES_MAX ? Math.min(this.#ahead, FLIGHTS_MAX - this.#flying.size) : 0;
  }

  protected dueAt(): number {
    return this.#waiting.length > 0 ? this.#askAt : Infinity;
  }

  protected async step(): Promise<void> {
    if (this.isClosing) this.#handBack(() => true);
    if (performance.now() >= this.dueAt()) await this.#ask();
    const skip = this.#waiting.length > 0 ? lanesToSkip(this.#waiting) : undefined;
    // No wake-up comes for the jobs that were passed over.
    if (Object.keys(this.skip ?? {}).some((name) => !skip?.[name])) this.claimAt = 0;
    this.skip = skip;
  }

  protected accept({ jobs, parked }: Claim): void {
    if (parked) this.#ahead = 1;
    if (jobs.length > 0) this.#askAt = 0;
    for (const job of jobs) this.#admit(job);
  }

  #admit(job: ClaimedJob): void {
    const call = new UpstreamCall(job, this.upstream, this.#permits);
    const { refusal } = call;
    if (!refusal) this.#waiting.push(call);
    else
      this.settle({
        id: job.id,
        state: 'failed',
        report: { code: refusal.code, error: refusal.message },
      });
  }

  async #ask(): Promise<void> {
    const asking = [...this.#waiting];
    const lapses = Math.max(...asking.map((call) => call.lapses));
    const validMs = Math.min(VALID_MS.most, (VALID_MS.least + 2 * this.#roundTripMs) * 2 ** lapses);
    const askedAt = performance.now();
    this.#askAt = askedAt + ASK_EVERY_MS;
    const applicants = asking.map((call) => call.apply());
    const answers = await this.#permits.take(applicants, validMs).catch(() => undefined);
    if (!answers) return;

    const now = performance.now();
    this.#roundTripMs += (Math.min(now - askedAt, 2 * this.#roundTripMs) - this.#roundTripMs) / 8;
    const fresh = asking.filter(({ waiting }) => !waiting);
    for (const [index, call] of asking.entries()) {
      const answer = answers[index];
      if (answer && 'lane' in answer) {
        call.waiting = answer;
        this.#askAt = Math.min(this.#askAt, now + (answer.askInMs ?? Infinity));
        continue;
      }
      this.#waiting.splice(this.#waiting.indexOf(call), 1);
      if (answer && !this.lease.ended) void this.#fly(call, answer.permit, askedAt + validMs);
      else call.abandon();
    }
    const prompt = fresh.filter(({ waiting }) => !waiting).length;
    if (fresh.length > 0)
      this.#ahead = Math.min(AHEAD_MAX, Math.max(1, prompt * (prompt === fresh.length ? 2 : 1)));
    this.#handBack(({ waiting }) => waiting?.isFollower === true && waiting.waitMs > limits.tickMs);
  }

  async #fly(call: UpstreamCall, permit: Permit, lapsesAt: number): Promise<void> {
    this.#flying.add(call);
    const end = await call.run(permit, lapsesAt);
    this.#flying.delete(call);
    if (end === 'lapsed') {
      this.#waiting.unshift(call);
      this.#askAt = 0;
    } else if (end !== 'abandoned') {
      this.settle(end);
    }
    this.wakeup.wake();
  }

  /** Returns waiting jobs to their lanes. */
  #handBack(isReturned: (call: UpstreamCall) => boolean): void {
    for (const call of this.#waiting.filter(isReturned)) {
      call.abandon();
      this.settle({ id: call.job.id, state: 'queued' });
    }
    this.#waiting = this.#waiting.filter((call) => !isReturned(call));
  }
}
