// What the pipeline worker and a runner, the process that holds one pipeline's function, say to each other.
import type { ErrorCode } from '../../src/core/errors.ts';
import type { PayloadFormat } from '../../src/core/job.ts';
import type { UpstreamReply } from '../../types/pipeline.d.ts';
import type { PipelineVersion } from '../process/messages.ts';

/**
 * On this descriptor a runner writes a line with the number of each run whose code it enters, and 0 while it is
 * in none. It is written at once, unlike a message, so it still tells whose code ended or hogged the process.
 */
export const ACTIVITY_FD = 4;

export interface Failure {
  code: ErrorCode;
  message: string;
  reply?: UpstreamReply;
}

export type Result<Output> = { output: Output } | { failure: Failure };

export type ToRunner =
  | { type: 'load'; pipeline: PipelineVersion }
  | { type: 'run'; run: number; format: PayloadFormat; payload: Uint8Array }
  | { type: 'answer'; run: number; step: number; result: Result<unknown> }
  | { type: 'abort'; run: number };

export type FromRunner =
  | { type: 'loaded'; error?: string }
  | { type: 'step'; run: number; step: number; name: string; input: unknown }
  | { type: 'end'; run: number; result: Result<Uint8Array> };
