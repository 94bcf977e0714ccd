// Runs the gateway's slow steps one at a time, on a thread that exists only while there are some.
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { SluiceError } from '../core/errors.ts';
import { steps } from '../gateway/steps.ts';
import type { StepCall, StepReply } from './step-thread.ts';

const IDLE_MS = 5000;
/** Copied in a fraction of a millisecond. */
const SLICE_BYTES = 256 * 1024;

/** `postMessage` would copy it all at once, and the caller still needs the original. */
async function copyInSlices(bytes: Uint8Array): Promise<Uint8Array<ArrayBuffer>> {
  const copy = new Uint8Array(bytes.length);
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    copy.set(bytes.subarray(at, at + SLICE_BYTES), at);
    await nextTurn();
  }
  return copy;
}

export class StepRunner {
  #thread: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  #last: Promise<unknown> = Promise.resolve();

  run<Args extends unknown[], Result>(
    step: (...args: Args) => Result | Promise<Result>,
    args: Args,
    bytes: number,
  ): Promise<Result> {
    const index = steps.indexOf(step);
    if (index < 0) throw new Error(`${step.name} is not listed in gateway/steps.ts.`);
    const result = this.#last.then(() => this.#call({ index, args, bytes }));
    this.#last = result.then(
      () => {},
      () => {},
    );
    return result as Promise<Result>;
  }

  async #call({ args: [first, ...rest], ...call }: StepCall): Promise<unknown> {
    clearTimeout(this.#idle);
    const copy = first instanceof Uint8Array ? await copyInSlices(first) : undefined;
    const thread = this.#thread ?? this.#start();
    thread.postMessage({ ...call, args: [copy ?? first, ...rest] }, copy && [copy.buffer]);
    const [reply] = (await once(thread, 'message')) as [StepReply];
    this.#idle = setTimeout(() => this.#stop(), IDLE_MS).unref();
    if ('result' in reply) return reply.result;
    if ('failure' in reply) throw reply.failure;
    throw new SluiceError(...reply.refusal);
  }

  #start(): Worker {
    // A thread that runs out of memory fails its own step, and the next has a new one.
    this.#thread = new Worker(new URL('./step-thread.js', import.meta.url)).on('error', () => this.#stop());
    this.#thread.unref();
    return this.#thread;
  }

  #stop(): void {
    this.#thread?.terminate();
    this.#thread = undefined;
  }
}
