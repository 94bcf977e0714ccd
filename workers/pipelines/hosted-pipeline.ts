// One version of a pipeline. Its calls share a runner. If that dies they run again, and the call whose code
// was running has a runner to itself, so only a call that ends a process alone fails.
import type { Result } from '../pipeline-runner/protocol.ts';
import type { PipelineVersion } from '../process/messages.ts';
import type { PipelineCall } from './pipeline-call.ts';
import { aborted, type Ending, type RunnerOptions, RunnerProcess } from './runner-process.ts';

/** A call that hogs the shared runner for this long is moved to one of its own, where it has its whole timeout. */
const SHARED_BUSY_MS_MAX = 5000;
/** Shared runners that a call may lose before it too runs alone, though its code was never the last to run. */
const LOSSES_MAX = 10;
const LONE_RUNNERS_MAX = 4;

export class HostedPipeline {
  #shared: RunnerProcess;
  /** The calls that wait for a runner of their own. */
  readonly #line: (() => void)[] = [];
  #loneCount = 0;
  #callCount = 0;
  #isRetired = false;

  constructor(readonly options: RunnerOptions) {
    this.#shared = this.#startShared();
  }

  get pipeline(): PipelineVersion {
    return this.options.pipeline;
  }

  async run(call: PipelineCall): Promise<Result<Uint8Array>> {
    this.#callCount++;
    let ending: Ending | undefined;
    while (!ending) ending = (await this.#runShared(call)) ?? (await this.#runAlone(call));
    if (--this.#callCount === 0 && this.#isRetired) this.#shared.close();
    if (!('death' in ending)) return ending;
    return { failure: { code: 'handler_failed', message: `${ending.death.cause} ${ending.death.fix}` } };
  }

  /** Its runner ends once its calls have. */
  retire(): void {
    this.#isRetired = true;
    if (this.#callCount === 0) this.#shared.close();
  }

  #startShared(): RunnerProcess {
    const startedAt = performance.now();
    const runner = new RunnerProcess(
      this.options,
      Math.min(SHARED_BUSY_MS_MAX, this.pipeline.settings.timeout),
    );
    void runner.loaded.then((error) => this.options.onLoad({ error, loadMs: performance.now() - startedAt }));
    return runner;
  }

  /** Undefined if the call has to run alone. */
  async #runShared(call: PipelineCall): Promise<Ending | undefined> {
    for (let losses = 0; losses < LOSSES_MAX; losses++) {
      if (!this.#shared.isAlive) this.#shared = this.#startShared();
      const ending = await this.#shared.run(call);
      if (!ending || !('death' in ending)) return ending;
      if (ending.isSuspect) break;
    }
    return undefined;
  }

  /** Undefined if it gave its runner up to another call, since it was only waiting for a step. */
  async #runAlone(call: PipelineCall): Promise<Ending | undefined> {
    if (this.#loneCount < LONE_RUNNERS_MAX) this.#loneCount++;
    else await new Promise<void>((resolve) => this.#line.push(resolve));
    let runner: RunnerProcess | undefined;
    try {
      if (call.signal.aborted) return aborted;
      runner = new RunnerProcess(this.options, this.pipeline.settings.timeout);
      return await runner.run(call, () => this.#line.length > 0);
    } finally {
      runner?.close();
      const next = this.#line.shift();
      if (next) next();
      else this.#loneCount--;
    }
  }
}
