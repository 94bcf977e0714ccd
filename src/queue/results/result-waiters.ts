// The callers that one gateway is holding. A letter is the quick way to learn of an end; because
// letters can be lost, the room also reads its jobs again after any gap, and now and then regardless.
import { isFinal, type Job } from '../../core/job.ts';
import type { Wait } from '../../core/job-store.ts';
import { limits } from '../../core/limits.ts';
import type { Inbox, Letter } from './result-channel.ts';
import { type Ending, endingOf } from '../jobs/record.ts';

const REREAD_MS = 5000;
const RETRY_MS = 250;

/** One caller's place. Take it before the job is written, so that no letter can come first. */
export class Seat {
  /** How the job ended; null if Redis no longer has it; undefined if the wait ended first. */
  readonly outcome: Promise<Ending | null | undefined>;
  /** Until the job is known to be stored, its absence means nothing. */
  stored = false;
  readAt = Date.now();
  #resolve: ((job: Ending | null | undefined) => void) | undefined;
  #endsAt: number;
  #timer: ReturnType<typeof setTimeout>;

  constructor(
    readonly id: string,
    readonly wait: Wait,
    readonly onLeave: (seat: Seat) => void,
  ) {
    this.outcome = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    this.#endsAt = Date.now() + wait.timeoutMs;
    this.#timer = setTimeout(() => this.leave(), wait.timeoutMs);
  }

  get msLeft(): number {
    return this.#resolve ? Math.max(0, this.#endsAt - Date.now()) : 0;
  }

  /** A result that has begun to stream is waited for until it falls silent for as long as the wait. */
  pass(chunk: Uint8Array): void {
    if (!this.wait.onChunk) return;
    clearTimeout(this.#timer);
    this.#endsAt = Date.now() + this.wait.timeoutMs;
    this.#timer = setTimeout(() => this.leave(), this.wait.timeoutMs);
    this.wait.onChunk(chunk);
  }

  leave(job?: Ending | null): void {
    clearTimeout(this.#timer);
    this.#resolve?.(job);
    this.#resolve = undefined;
    this.onLeave(this);
  }
}

export class WaitingRoom {
  readonly #seats = new Map<string, Set<Seat>>();
  readonly #unread = new Set<string>();
  #rereading = false;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(
    readonly inbox: Inbox,
    readonly readJobs: (ids: string[]) => Promise<(Job | null)[]>,
  ) {
    inbox.open({
      onLetter: (letter) => this.#receive(letter),
      onGap: (id) => this.#reread(id === undefined ? this.#seats.keys() : [id]),
    });
  }

  seat(id: string, wait: Wait): Seat {
    const seat = new Seat(id, wait, this.#remove);
    this.#seats.set(id, (this.#seats.get(id) ?? new Set()).add(seat));
    this.#timer ??= setInterval(() => this.#tick(), RETRY_MS);
    wait.onHangUp(() => seat.leave());
    return seat;
  }

  /** Waits in the seat for a job that is now stored. */
  async attend(seat: Seat, job: Job): Promise<Ending | null | undefined> {
    seat.stored = true;
    this.inbox.expect?.(() => seat.msLeft);
    // A reading applies the deadline, so the caller hears on time with no worker and no sweep.
    const dueInMs = job.deadline === undefined ? Number.POSITIVE_INFINITY : job.deadline - job.createdAt;
    const due = dueInMs < seat.msLeft ? setTimeout(() => this.#reread([job.id]), dueInMs + 5) : undefined;
    const outcome = await seat.outcome;
    clearTimeout(due);
    return outcome;
  }

  /** Ends every wait now. */
  dismiss(): void {
    for (const seats of this.#seats.values()) for (const seat of seats) seat.leave();
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  readonly #remove = (seat: Seat): void => {
    const seats = this.#seats.get(seat.id);
    if (seats?.delete(seat) && seats.size === 0) this.#seats.delete(seat.id);
  };

  #receive({ header, bytes }: Letter): void {
    const seats = this.#seats.get(header.id) ?? [];
    if ('chunk' in header) {
      for (const seat of seats) seat.pass(bytes);
    } else if (bytes.length < (header.outputBytes ?? 0)) {
      this.#reread([header.id]);
    } else {
      const ending = endingOf(header, header.outputBytes === undefined ? undefined : bytes);
      for (const seat of seats) seat.leave(ending);
    }
  }

  #tick(): void {
    if (this.#seats.size === 0) {
      this.dismiss();
      return;
    }
    const staleBefore = Date.now() - REREAD_MS;
    const stale = [...this.#seats].filter(([, seats]) =>
      [...seats].some(({ readAt }) => readAt < staleBefore),
    );
    this.#reread(stale.map(([id]) => id));
  }

  async #reread(ids: Iterable<string>): Promise<void> {
    for (const id of ids) this.#unread.add(id);
    if (this.#rereading) return;
    this.#rereading = true;
    while (this.#unread.size > 0) {
      const group = [...this.#unread].slice(0, limits.jobsPerWriteMax);
      for (const id of group) this.#unread.delete(id);
      if (await this.#readGroup(group.filter((id) => this.#seats.has(id)))) continue;
      // The next tick tries again.
      for (const id of group) this.#unread.add(id);
      break;
    }
    this.#rereading = false;
  }

  async #readGroup(ids: string[]): Promise<boolean> {
    const stored = new Set(
      ids.flatMap((id) => [...(this.#seats.get(id) ?? [])].filter((seat) => seat.stored)),
    );
    const jobs = ids.length === 0 ? [] : await this.readJobs(ids).catch(() => null);
    if (!jobs) return false;
    for (const [index, id] of ids.entries()) {
      const job = jobs[index] ?? null;
      for (const seat of this.#seats.get(id) ?? []) {
        seat.readAt = Date.now();
        if (job ? isFinal(job) : stored.has(seat)) seat.leave(job);
      }
    }
    return true;
  }
}
