import type { Waiting } from '../../src/core/batching/plan.ts';
import type { SluiceError } from '../../src/core/errors.ts';
import type { Timings } from '../../src/core/job.ts';
import { limits } from '../../src/core/limits.ts';
import { bytesIn, resultTooLarge } from '../../src/core/tensor/result-size.ts';
import { splitRows } from '../../src/core/tensor/split.ts';
import type { Tensors } from '../../src/core/tensor/tensor.ts';
import { formatBytes } from '../../src/core/text.ts';
import type { Span } from '../../src/core/tracing.ts';
import type { ClaimedJob, JobOutcome } from '../../src/queue/leases/lease.ts';
import { OUTPUT_BYTES_MAX } from '../engine/protocol.ts';
import type { Prepared } from '../models/tasks/task.ts';
import { joinRows, layoutOf } from './rows.ts';
import type { Runner } from './runner.ts';

export interface BatchItem extends Waiting {
  active: ActiveJob;
  feeds: Tensors;
  /** Cut from larger feeds, so its outputs must have a row for each of its own. */
  isPart: boolean;
  outputs?: Tensors;
}

let groupsMade = 0;
/** A group that nothing else is in. */
export const newGroup = (): string => String(++groupsMade);

const roundMs = (ms: number) => Math.round(ms * 1000) / 1000;

/** One claimed job on its way through a slice: prepared into pieces, run, and finished. */
export class ActiveJob {
  readonly timings: Timings = { prepareMs: 0, runMs: 0, finishMs: 0 };
  /** On this process's monotonic clock, since hosts' clocks may differ from Redis's. */
  readonly expiresAt: number;
  /** Engines that died while running it. */
  readonly crashes: number;
  /** When each of those stages began, on the same clock. */
  preparingFrom = 0;
  finishingFrom = 0;
  /** Some of it has reached the engine. */
  hasStarted = false;
  #prepared: Prepared | undefined;
  /** For each of the task's pieces, the parts that it was cut into. */
  #parts: BatchItem[][] = [];
  #unrun = 0;
  #outputBytes = 0;

  constructor(
    readonly job: ClaimedJob,
    readonly runner: Runner,
    readonly span?: Span,
  ) {
    this.expiresAt = performance.now() + (job.deadline ?? Infinity) - (job.startedAt ?? 0);
    this.crashes = Number(job.note ?? 0);
  }

  /** Its pieces are ordered from `order`, so that a large job takes turns with later small ones. */
  async prepare(order: number): Promise<BatchItem[]> {
    this.preparingFrom = performance.now();
    const { payload, spec } = this.job;
    const isBatched = this.runner.batching.costs !== undefined;
    const prepared = this.runner.task.prepare({ payload, format: spec.format, reply: spec.reply, isBatched });
    // Awaiting a finished result would charge this job for its neighbours' turns.
    this.#prepared = prepared instanceof Promise ? await prepared : prepared;
    this.#parts = this.#prepared.pieces.map((feeds) => this.#cut(feeds));
    const pieces = this.#parts.flat();
    for (const item of pieces) {
      item.order = order + this.#unrun;
      this.#unrun += item.rows;
    }
    this.timings.prepareMs = roundMs(performance.now() - this.preparingFrom);
    return pieces;
  }

  /** True once every item has its outputs. */
  accept(item: BatchItem, outputs: Tensors): boolean {
    item.outputs = this.runner.task.reduce?.(outputs, item.feeds) ?? outputs;
    this.#outputBytes += bytesIn(item.outputs);
    // A handler may yet shrink them, so a job in parts may hold as much as one run could give.
    if (this.#outputBytes > OUTPUT_BYTES_MAX) throw resultTooLarge(`over ${formatBytes(OUTPUT_BYTES_MAX)}`);
    this.#unrun -= item.rows;
    return this.#unrun === 0;
  }

  async finish(): Promise<JobOutcome> {
    if (!this.#prepared) throw new Error('A job was finished before it was prepared.');
    this.finishingFrom = performance.now();
    const result = this.#prepared.finish(
      this.#parts.map((parts) => joinRows(parts.map(({ outputs }) => outputs ?? {}))),
    );
    const { output, tokens, truncated } = result instanceof Promise ? await result : result;
    if (output.length > limits.resultBytesMax) throw resultTooLarge(formatBytes(output.length));
    this.timings.finishMs = roundMs(performance.now() - this.finishingFrom);
    this.timings.runMs = roundMs(this.timings.runMs);
    const report = { version: this.#version, timings: this.timings, tokens, truncated };
    return { id: this.job.id, state: 'succeeded', report, output };
  }

  failure({ code, message }: SluiceError): JobOutcome {
    return {
      id: this.job.id,
      state: 'failed',
      report: { code, error: message, version: this.#version },
    };
  }

  /** A job may name the runner's `tensorVersion`. */
  get #version(): string {
    const { pinned, version } = this.job.spec;
    return (pinned && version) || this.runner.model.version;
  }

  #cut(feeds: Tensors): BatchItem[] {
    const { task, batching } = this.runner;
    const { rows, length, group } = layoutOf(feeds, task.padding);
    const isSuspect = this.crashes > 0 || this.job.attempts >= limits.attemptsAlone;
    const itemOf = (part: Tensors, partRows: number, joins: boolean): BatchItem => ({
      active: this,
      priority: this.job.priority,
      order: 0,
      group: joins && !isSuspect ? group : newGroup(),
      feeds: part,
      isPart: joins && partRows !== rows,
      rows: partRows,
      length,
    });
    if (!batching.costs || rows === null || this.#prepared?.runsAlone)
      return [itemOf(feeds, rows ?? 1, false)];
    if (rows === 1) return [itemOf(feeds, rows, true)];

    const most = Math.max(1, Math.min(batching.costs.maxRows, Math.floor(batching.costs.cap / length)));
    const counts = Array.from({ length: Math.ceil(rows / most) }, (_, index) =>
      Math.min(most, rows - index * most),
    );
    return (splitRows(feeds, counts) ?? []).map((part, index) => itemOf(part, counts[index] ?? 0, true));
  }
}

/** A batch mixes traces, so each of its jobs gets a span for it. */
export function startBatchSpans(jobs: Set<ActiveJob>, rows: number): { end(error?: string): void } {
  const attributes = { 'sluice.batch.rows': rows, 'sluice.batch.jobs': jobs.size };
  const spans = [...jobs].map(({ span }) => span?.child('batch', { attributes }));
  return {
    end(error) {
      for (const span of spans) span?.end({ error });
    },
  };
}
