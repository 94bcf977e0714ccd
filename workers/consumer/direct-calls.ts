// A consumer's end of its socket to the gateway of `sluice serve`: credit goes out, and plain calls come in.
import type { Duplex } from 'node:stream';
import { MessageChannel } from '../../src/ipc/message-channel.ts';
import { type Credit, type FromSlice, HEARTBEAT_MS, type ToSlice } from '../../src/queue/direct/protocol.ts';
import type { ClaimedJob, JobOutcome } from '../../src/queue/leases/lease.ts';

/** Whatever the slice is serving now. */
export interface CallTaker {
  credit(): Credit | null;
  /** False if the job should go through Redis. */
  take(job: ClaimedJob): boolean;
  onDrop(id: string): void;
}

export class DirectCalls {
  #taker: CallTaker | undefined;
  #announced: Credit | null = null;
  readonly #held = new Set<string>();
  readonly #channel: MessageChannel<FromSlice, ToSlice>;

  constructor(socket: Duplex) {
    this.#channel = new MessageChannel(socket, (message, bytes) => this.#receive(message, bytes));
    setInterval(() => this.#held.size > 0 && this.#announce(), HEARTBEAT_MS).unref();
  }

  /** How many calls are in hand. */
  get size(): number {
    return this.#held.size;
  }

  /** Whatever the last taker still held goes back to the gateway. */
  handTo(taker: CallTaker | undefined): void {
    for (const id of this.#held) this.settle({ id, state: 'queued' });
    this.#taker = taker;
    this.updateCredit();
  }

  updateCredit(): void {
    const credit = this.#taker?.credit() ?? null;
    const { target, rows, rowMs = 0 } = this.#announced ?? {};
    const paceChange = Math.abs((credit?.rowMs ?? 0) - rowMs);
    if (credit?.target !== target || credit?.rows !== rows || paceChange > rowMs / 4) this.#announce(credit);
  }

  /** False if the job did not come this way. */
  settle(outcome: JobOutcome): boolean {
    const { id } = outcome;
    if (!this.#held.delete(id)) return false;
    if (outcome.state === 'queued') this.#channel.send({ type: 'queued', id, note: outcome.note });
    else this.#channel.send({ type: outcome.state, id, report: outcome.report }, outcome.output);
    return true;
  }

  #announce(credit = this.#taker?.credit() ?? null): void {
    this.#announced = credit;
    this.#channel.send({ type: 'credit', credit });
  }

  #receive(message: ToSlice, payload: Uint8Array): void {
    const { id } = message;
    if (message.type === 'drop') {
      if (this.#held.delete(id)) this.#taker?.onDrop(id);
      // A gateway that found this slice silent has forgotten its credit.
      if (this.#held.size === 0) this.#announce();
      return;
    }
    const { target, owner, spec, ms } = message;
    const now = Date.now();
    const job: ClaimedJob = {
      id,
      target,
      spec,
      payload,
      owner,
      priority: 'high',
      state: 'running',
      attempts: 0,
      createdAt: now,
      startAt: now,
      startedAt: now,
      deadline: now + ms,
    };
    this.#held.add(id);
    if (!this.#taker?.take(job)) this.settle({ id, state: 'queued' });
  }
}
