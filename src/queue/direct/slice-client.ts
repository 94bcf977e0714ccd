// The gateway's end of one slice's socket. Every call that it is given gets an answer, whatever becomes of the slice.
import type { Duplex } from 'node:stream';
import type { Report } from '../../core/job.ts';
import { MessageChannel } from '../../ipc/message-channel.ts';
import type { SliceLoad } from './choose-slice.ts';
import { type Credit, type FromSlice, HEARTBEAT_MS, type ToSlice } from './protocol.ts';

export type Answer =
  | { state: 'succeeded' | 'failed'; report: Report; output?: Uint8Array }
  | { state: 'queued'; note?: string }
  /** `withdraw` came first. */
  | { state: 'withdrawn' };

interface SentCall {
  rows: number;
  bytes: number;
  resolve(answer: Answer): void;
}

/** Counted in heartbeats, not by the clock, so that a stall of our own is not blamed on the slice. */
const SILENT_BEATS_MAX = 5;

export class SliceClient implements SliceLoad {
  credit: Credit | null = null;
  rows = 0;
  bytes = 0;
  readonly #channel: MessageChannel<ToSlice, FromSlice>;
  readonly #calls = new Map<string, SentCall>();
  #silentBeats = 0;

  constructor(socket: Duplex) {
    this.#channel = new MessageChannel(socket, (message, bytes) => this.#receive(message, bytes));
    const watch = setInterval(() => {
      if (this.#calls.size > 0 && ++this.#silentBeats > SILENT_BEATS_MAX) this.#giveUp();
    }, HEARTBEAT_MS).unref();
    // A large result that is still arriving is not silence.
    socket.on('data', () => {
      this.#silentBeats = 0;
    });
    socket.on('close', () => {
      clearInterval(watch);
      this.#giveUp();
    });
  }

  get running(): number {
    return this.#calls.size;
  }

  send(call: ToSlice & { type: 'call' }, payload: Uint8Array, rows: number): Promise<Answer> {
    if (this.#calls.size === 0) this.#silentBeats = 0;
    this.rows += rows;
    this.bytes += payload.length;
    this.#channel.send(call, payload);
    return new Promise((resolve) => this.#calls.set(call.id, { rows, bytes: payload.length, resolve }));
  }

  withdraw(id: string, answer: Answer = { state: 'withdrawn' }): void {
    if (this.#answer(id, answer)) this.#channel.send({ type: 'drop', id });
  }

  withdrawAll(answer?: Answer): void {
    for (const id of this.#calls.keys()) this.withdraw(id, answer);
  }

  #giveUp(): void {
    this.credit = null;
    this.withdrawAll({ state: 'queued' });
  }

  #receive(message: FromSlice, bytes: Uint8Array): void {
    if (message.type === 'credit') {
      this.credit = message.credit;
    } else if (message.type === 'queued') {
      this.#answer(message.id, { state: 'queued', note: message.note });
    } else {
      const { type: state, id, report } = message;
      this.#answer(id, { state, report, output: state === 'succeeded' ? bytes : undefined });
    }
  }

  /** False if it already had an answer. */
  #answer(id: string, answer: Answer): boolean {
    const call = this.#calls.get(id);
    if (!call) return false;
    this.#calls.delete(id);
    this.rows -= call.rows;
    this.bytes -= call.bytes;
    call.resolve(answer);
    return true;
  }
}
