// What a consumer and an engine say to each other, as frames (src/core/tensor/frame.ts) on one socket.
// Each request gets one reply. The first is the load, and every later one is a batch. An engine
// exits with 0 when the socket closes, and with 1 after a load that failed.
// An engine that streams sends frames with the head "chunk" ahead of its reply. A frame with the head "stop"
// ends the stream that is running, if there is one, and has no reply of its own.
import type { Ports } from '../../src/core/resolved-model.ts';
import type { Signature } from '../../src/core/tensor/tensor.ts';

export const CHANNEL_FD = 3;
/** Well within a frame's 32-bit length. A batch that passes it fails, and so is split. */
export const OUTPUT_BYTES_MAX = 2 ** 30;

/** The head of the first request. */
export interface Load {
  path: string;
  /** Whether the engine may go on reading the file, instead of copying the weights in it. */
  mapsWeights?: boolean;
  ports?: Ports;
  threads: number;
  provider: string;
  /** `settings.options` as JSON text, which keeps 64-bit integers exact. */
  options: string;
}

export interface Loaded {
  signature: Signature;
  takesJson: boolean;
  streams?: boolean;
  /** A list, as JSON text. */
  examples: string;
  /** Under its own folder, by the user's Python. */
  filesRead?: string[];
}

/** The head of the reply to a batch, from an engine that computes on the CPU and can time itself. */
export interface Ran {
  cpuMs: number;
}

/** The head of the reply to a load or a batch that threw. */
export interface Failure {
  error: string;
  /** Set when the engine knows the remedy. */
  fix?: string;
}

export const isFailure = (head: object | null): head is Failure => head !== null && 'error' in head;
