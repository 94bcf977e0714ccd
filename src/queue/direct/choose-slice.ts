import type { Target } from '../../core/job.ts';
import type { Credit } from './protocol.ts';

export interface SliceLoad {
  credit: Credit | null;
  /** Of the calls that it has not answered. */
  rows: number;
  bytes: number;
}

/** Up to this much work, a larger batch on one slice is cheaper than waking another. */
const QUICK = { rowMs: 0.5, totalMs: 5 };
/** What one slice may hold of calls, whatever its credit. */
const BYTES_MAX = 16 * 2 ** 20;

/**
 * The slice to send a call to, or none if it should go through Redis. That is also how a slice with no credit
 * learns that it is needed, so a call joins a busy slice only when no other slice or host could be idle.
 */
export function chooseSlice<S extends SliceLoad>(
  slices: readonly S[],
  call: { target: Target; rows: number; bytes: number },
  hasOtherHosts: boolean,
): S | undefined {
  let best: S | undefined;
  let mayOthersBeIdle = hasOtherHosts;
  for (const slice of slices) {
    const { credit, rows, bytes } = slice;
    if (!credit) mayOthersBeIdle = true;
    if (credit?.target !== call.target) continue;
    if (rows + call.rows > credit.rows || bytes + call.bytes > BYTES_MAX) continue;
    const { rowMs = Infinity } = credit;
    if (rowMs <= QUICK.rowMs && (rows + call.rows) * rowMs <= QUICK.totalMs) return slice;
    // For one model, bytes tell the cost of texts better than their number does.
    if (!best || bytes < best.bytes) best = slice;
  }
  return best?.rows && mayOthersBeIdle ? undefined : best;
}
