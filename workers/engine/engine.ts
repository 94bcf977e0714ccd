// What a consumer sees of an engine: a child process that holds one version of one model.
import type { DeathReport } from '../../src/core/catalogue.ts';
import type { Environment } from '../../src/core/config/config.ts';
import type { Json } from '../../src/core/json.ts';
import type { Log } from '../../src/core/log.ts';
import type { ResolvedModel, SlicePlan } from '../../src/core/resolved-model.ts';
import type { Signature, Tensors } from '../../src/core/tensor/tensor.ts';

export interface EngineOptions {
  model: ResolvedModel;
  slice: SlicePlan;
  /** What the engine inherits. */
  environment: Environment;
  log: Log;
  /** Aborting it ends a load in progress. */
  signal?: AbortSignal;
}

/** Either may throw: a `SluiceError` to fail the call, or anything else for a reply that was cut short. */
export interface ReplyReader {
  write(bytes: Uint8Array): void;
  end(): void;
}

/** A POST to a model server. */
export interface ServerCall {
  path: string;
  contentType: string;
  body: Uint8Array;
  /** Closes the connection, which tells the server to stop. */
  signal: AbortSignal;
  onReply(status: number, contentType: string): ReplyReader;
}

export interface Engine {
  readonly pid: number;
  readonly signature: Signature;
  /** Set for Python that takes JSON values: each row of its one input and one output is a JSON text. */
  readonly takesJson: boolean;
  /** Sample inputs that the user's Python declares. */
  readonly examples: Json[];
  /** Those under its own folder that the user's Python read while it loaded. */
  readonly filesRead: string[];
  /** One batch at a time. Rejects with `RunFailed` or `EngineDied`. */
  run(feeds: Tensors): Promise<Tensors>;
  /**
   * In place of `run`, for Python that has a generator: one input at a time. `signal` closes the generator
   * when it next yields. `run_timeout` bounds the wait for each chunk.
   */
  stream?(feeds: Tensors, emit: (chunk: string) => void, signal: AbortSignal): Promise<void>;
  /** In place of `run`, for a server: any number at a time. Rejects with a `SluiceError` or `EngineDied`. */
  call?(call: ServerCall): Promise<void>;
  /** The CPU time of the last run, if that is all that a run waits for. */
  lastCpuMs(): number | undefined;
  /** Resident memory now; 0 where the OS does not say. */
  memoryBytes(): number;
  /** Resolves when the process has gone: with a report, unless `stop` ended it. */
  readonly exited: Promise<DeathReport | null>;
  /** Resolves once the process has gone, and with it its hold on memory and devices. */
  stop(): Promise<void>;
}

/** The model threw on this batch, and the engine lives. The message may be shown to the input's owner. */
export class RunFailed extends Error {
  override readonly name = 'RunFailed';
}

export class EngineDied extends Error {
  override readonly name = 'EngineDied';

  constructor(
    readonly report: DeathReport,
    /** Set when another try would end the same way, as with a cut-off file or an import error. */
    readonly certain: boolean,
  ) {
    super(`${report.cause} ${report.fix}`);
  }
}
