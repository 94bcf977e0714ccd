// A pipeline's job, while this worker holds it.
import { type ErrorCode, invalidInput, messageOf, SluiceError } from '../../src/core/errors.ts';
import { limits } from '../../src/core/limits.ts';
import { formatBytes } from '../../src/core/text.ts';
import { endAttemptSpan, startAttemptSpan } from '../../src/core/tracing.ts';
import type { ClaimedJob, JobOutcome } from '../../src/queue/leases/lease.ts';
import type { Result } from '../pipeline-runner/protocol.ts';
import { type Services, Steps } from './steps.ts';

const tooLarge = {
  code: 'result_too_large',
  message: `A result may have at most ${formatBytes(limits.resultBytesMax)}.`,
} as const;

export class PipelineCall {
  readonly #aborter = new AbortController();
  readonly signal = this.#aborter.signal;
  readonly #claimedAt = performance.now();
  readonly #span;
  /** Its unfinished steps that are pipelines. */
  innerCount = 0;

  constructor(
    readonly job: ClaimedJob,
    readonly services: Services,
    readonly onInnerPipeline: () => void,
  ) {
    this.#span = services.tracer && startAttemptSpan(services.tracer, job);
  }

  /** Until its deadline, which is on Redis's clock. */
  get msLeft(): number | undefined {
    const { deadline, startedAt = 0 } = this.job;
    return deadline && Math.max(1, deadline - startedAt - (performance.now() - this.#claimedAt));
  }

  get traceparent(): string | undefined {
    return this.#span?.traceparent ?? this.job.spec.traceparent;
  }

  /** For one run of the function. */
  beginSteps(): Steps {
    return new Steps(this);
  }

  abort(): void {
    this.#aborter.abort();
  }

  /** An aborted call goes back to the queue, which ignores that if the job has ended. */
  async run(version: string, work: () => Promise<Result<Uint8Array>>): Promise<JobOutcome> {
    const { id, spec } = this.job;
    const fail = (failure: { code: ErrorCode; message: string }): JobOutcome => ({
      id,
      state: 'failed',
      report: { version, code: failure.code, error: failure.message },
    });
    const isPlainInput = !spec.reply && (spec.format === 'json' || spec.format === 'raw');
    const result = isPlainInput
      ? await work().catch((error) => ({ failure: this.#unexpected(error) }))
      : { failure: invalidInput('input', 'JSON, text or bytes', 'tensors') };

    let outcome: JobOutcome;
    if (this.signal.aborted) outcome = { id, state: 'queued' };
    else if ('failure' in result) outcome = fail(result.failure);
    else if (result.output.length > limits.resultBytesMax) outcome = fail(tooLarge);
    else {
      const timings = { prepareMs: 0, runMs: performance.now() - this.#claimedAt, finishMs: 0 };
      outcome = { id, state: 'succeeded', report: { version, timings }, output: result.output };
    }
    if (this.#span) endAttemptSpan(this.#span, outcome);
    return outcome;
  }

  #unexpected(error: unknown): SluiceError {
    this.services.log.error({ job: this.job.id }, `Cannot run a pipeline: ${messageOf(error)}`);
    return new SluiceError('internal_error', "The pipeline could not be run. The worker's log says why.");
  }
}
