// What the gateway of `sluice serve` and each of its slices say on the socket between them.
import type { JobSpec, Report, Target } from '../../core/job.ts';

/** The consumer's end, which it inherits from the supervisor. */
export const DIRECT_FD = 4;
/** A slice that has calls in hand speaks at least this often. */
export const HEARTBEAT_MS = 200;

/** Replaces the credit before it. */
export interface Credit {
  target: Target;
  /** The most rows that the gateway may have at this slice at once, those already sent included. */
  rows: number;
  /** The engine's time for a row lately, once measured. */
  rowMs?: number;
}

export type ToSlice =
  /** Followed by the payload. `ms` is the time left. */
  | { type: 'call'; id: string; target: Target; owner: string; spec: JobSpec; ms: number }
  | { type: 'drop'; id: string };

export type FromSlice =
  | { type: 'credit'; credit: Credit | null }
  /** A success is followed by the output. */
  | { type: 'succeeded' | 'failed'; id: string; report: Report }
  /** The slice will not run it, so it goes through Redis. */
  | { type: 'queued'; id: string; note?: string };
