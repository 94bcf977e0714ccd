// Shares a hooks process among jobs, and replaces it when it goes. If nothing shows which call ended it,
// each that was in flight is run again alone, and only one that ends a process by itself fails.
import { dirname } from 'node:path';
import { messageOf, SetupError, SluiceError } from '../../../../src/core/errors.ts';
import type { Json } from '../../../../src/core/json.ts';
import type { ArgumentOf, HookName, ResultOf, Setup } from '../../../hooks/protocol.ts';
import type { TaskContext } from '../task.ts';
import { HooksProcess, HooksStopped } from './process.ts';

/** Enough for downloads to overlap, and few enough that their bodies fit in memory together. */
const IN_FLIGHT_MAX = 16;

interface PendingCall {
  hook: HookName;
  argument: unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  /** Set once it has seen a process end. */
  suspect?: boolean;
  /** Set if another call was in flight with it, and so may have used up its time. */
  hadCompany?: boolean;
}

/** Null for the call that is to blame. */
function rerunOf(call: PendingCall, { kind }: HooksStopped): PendingCall | null {
  if (kind === 'closed') return call;
  // Even a lone call may be innocent of a crash: an earlier one may have leaked, or left a timer.
  const isInDoubt = !call.suspect && (call.hadCompany || kind === 'crash');
  return isInDoubt ? { ...call, suspect: true } : null;
}

function failureOf(error: unknown, hook: HookName): unknown {
  if (!(error instanceof HooksStopped)) return error;
  return new SluiceError('handler_failed', `The ${hook} hook ${error.message}.`);
}

export class HookRunner {
  /** The handler's own example input. */
  example?: Json;
  /** Reruns and results, which do not wait behind the next batch's inputs. */
  private readonly urgent: PendingCall[] = [];
  private readonly waiting: PendingCall[] = [];
  private readonly running = new Set<PendingCall>();
  private current?: { process: HooksProcess; loaded: Promise<HooksProcess> };
  private isClosed = false;

  private constructor(
    private readonly context: TaskContext,
    private source: Setup['source'],
  ) {}

  /** Throws a `SetupError` if the hooks do not load. */
  static async start(context: TaskContext, source: Setup['source']): Promise<HookRunner> {
    const runner = new HookRunner(context, source);
    await runner.live().catch((error) => {
      throw new SetupError(`The handler of "${context.model.name}" did not load. ${messageOf(error)}`);
    });
    return runner;
  }

  call<Name extends 'prepare' | 'finish'>(hook: Name, argument: ArgumentOf<Name>): Promise<ResultOf<Name>> {
    return new Promise((resolve, reject) => {
      (hook === 'finish' ? this.urgent : this.waiting).push({ hook, argument, resolve, reject });
      this.dispatch();
    });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.current?.process.close();
  }

  private hasRoomFor(call: PendingCall): boolean {
    const [first] = this.running;
    return !first || (!first.suspect && !call.suspect && this.running.size < IN_FLIGHT_MAX);
  }

  private dispatch(): void {
    for (const calls of [this.urgent, this.waiting]) {
      for (let call = calls[0]; call; call = calls[0]) {
        if (!this.hasRoomFor(call)) return;
        calls.shift();
        void this.run(call);
      }
    }
  }

  private async run(call: PendingCall): Promise<void> {
    this.running.add(call);
    if (this.running.size > 1) for (const other of this.running) other.hadCompany = true;
    try {
      call.resolve(await (await this.live()).call(call.hook, call.argument));
    } catch (error) {
      const rerun = error instanceof HooksStopped && rerunOf(call, error);
      if (rerun) this.urgent.push(rerun);
      else call.reject(failureOf(error, call.hook));
    }
    this.running.delete(call);
    this.dispatch();
  }

  private async live(): Promise<HooksProcess> {
    if (this.isClosed) throw new SluiceError('model_unavailable', 'The model was unloaded. Try again.');
    if (!this.current?.process.isAlive) {
      const process = new HooksProcess(this.context);
      this.current = { process, loaded: this.load(process) };
    }
    return this.current.loaded;
  }

  private async load(process: HooksProcess): Promise<HooksProcess> {
    const { model, engine, allow } = this.context;
    const setup: Setup = {
      source: this.source,
      signature: engine.signature,
      options: model.settings.options,
      folder: model.folders[0] ?? dirname(model.path),
      allow,
      maxPixels: model.settings.max_pixels,
    };
    try {
      const { example, compiled } = (await process.call('load', setup)) as ResultOf<'load'>;
      this.example = example;
      this.source = { ...this.source, compiled };
      return process;
    } catch (error) {
      await process.close();
      throw new SluiceError('handler_failed', messageOf(failureOf(error, 'load')));
    }
  }
}
