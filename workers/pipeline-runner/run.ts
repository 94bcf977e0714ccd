// One call of a pipeline's function, inside its runner.
import { inspect } from 'node:util';
import { messageOf, SluiceError } from '../../src/core/errors.ts';
import type { PayloadFormat } from '../../src/core/job.ts';
import { encodeJson, parseJson } from '../../src/core/json.ts';
import { clip, formatDuration, quote } from '../../src/core/text.ts';
import type { Context, Pipeline } from '../../types/pipeline.d.ts';
import { inAuthorsTerms } from '../hooks/module.ts';
import type { PipelineVersion } from '../process/messages.ts';
import type { FromRunner, Result } from './protocol.ts';

const MESSAGE_LENGTH_MAX = 1000;
const TIMER_MS_MAX = 2 ** 31 - 1;

const hasEnded = () => new SluiceError('canceled', 'The pipeline has ended.');

/** A forgotten `await` would otherwise be written as `{}`. */
function holdsPromise(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  return value instanceof Promise || Object.values(value).some(holdsPromise);
}

export class Run {
  readonly #steps = new Map<number, (result: Result<unknown>) => void>();
  readonly #ended = new AbortController();
  #stepCount = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    readonly id: number,
    readonly pipeline: PipelineVersion,
    readonly send: (message: FromRunner) => void,
    readonly onEnd: () => void,
  ) {}

  async start(
    main: Pipeline,
    { format, payload }: { format: PayloadFormat; payload: Uint8Array },
  ): Promise<void> {
    const context: Context = {
      call: <Output>(name: string, input: unknown) => {
        const step = this.#call(name, input) as Promise<Output>;
        // A step may fail while the function awaits another, and be awaited later.
        step.catch(() => {});
        return step;
      },
      options: this.pipeline.settings.options,
      signal: this.#ended.signal,
      invalidInput: (message) => new SluiceError('invalid_input', message),
    };
    this.#startTimer();
    try {
      const output = await main(format === 'json' ? parseJson(payload) : payload, context);
      if (output === undefined) throw new Error('it returned nothing.');
      if (holdsPromise(output)) throw new Error('its output holds a promise. Await each call.');
      this.#end({ output: encodeJson(output) });
    } catch (error) {
      this.fail(error);
    }
  }

  answer(step: number, result: Result<unknown>): void {
    this.#steps.get(step)?.(result);
    this.#steps.delete(step);
    if (this.#steps.size === 0) this.#startTimer();
  }

  fail(error: unknown): void {
    const message = clip(inAuthorsTerms(messageOf(error)), MESSAGE_LENGTH_MAX);
    if (error instanceof SluiceError) {
      this.#end({ failure: { code: error.code, message } });
      return;
    }
    console.error(inAuthorsTerms(inspect(error)));
    const failed = `The pipeline ${quote(this.pipeline.name)} failed: ${message}`;
    this.#end({ failure: { code: 'handler_failed', message: failed } });
  }

  abort(): void {
    clearTimeout(this.#timer);
    this.onEnd();
    this.#ended.abort(hasEnded());
    for (const settle of this.#steps.values()) settle({ failure: hasEnded() });
  }

  async #call(name: string, input: unknown): Promise<unknown> {
    const { settings, name: own } = this.pipeline;
    this.#ended.signal.throwIfAborted();
    if (typeof name !== 'string' || input === undefined)
      throw new TypeError('call takes a name and an input.');
    const step = ++this.#stepCount;
    // The queue counts too, but a loop that awaits nothing must not get that far.
    if (step > settings.max_steps) {
      const bound = `pipelines.${own}.max_steps`;
      throw new SluiceError(
        'handler_failed',
        `The pipeline made over ${settings.max_steps} steps (${bound}).`,
      );
    }
    this.send({ type: 'step', run: this.id, step, name, input });
    clearTimeout(this.#timer);
    const result = await new Promise<Result<unknown>>((resolve) => this.#steps.set(step, resolve));
    if ('output' in result) return result.output;
    const { code, message, reply } = result.failure;
    throw Object.assign(new SluiceError(code, message), { reply });
  }

  #startTimer(): void {
    const { settings, name } = this.pipeline;
    const overdue = () => {
      const message = `The pipeline ${quote(name)} neither returned nor made a step for ${formatDuration(settings.timeout)} (pipelines.${name}.timeout).`;
      this.fail(new SluiceError('handler_failed', message));
    };
    this.#timer = setTimeout(overdue, Math.min(settings.timeout, TIMER_MS_MAX));
  }

  #end(result: Result<Uint8Array>): void {
    if (this.#ended.signal.aborted) return;
    this.send({ type: 'end', run: this.id, result });
    this.abort();
  }
}
