import type { Priority } from '../job.ts';

/** A prepared part of a job, waiting for the engine. */
export interface Waiting {
  priority: Priority;
  /** Lower goes first. */
  order: number;
  /** Only pieces of one group can share a batch. */
  group: string;
  rows: number;
  /** Of one row: its tokens, or its elements. */
  length: number;
}

export interface BatchLimits {
  /** Longest × rows. */
  cost: number;
  rows: number;
  /** The padding that one more piece may cause, past which it is cheaper left for another run. */
  waste: number;
}

/**
 * The next batch: the most urgent piece, whatever its size, and then those most like it in length.
 * `favoured` goes first, so the caller can give background jobs their share.
 */
export function planBatch<P extends Waiting>(
  pool: readonly P[],
  limits: BatchLimits,
  favoured: Priority,
): P[] {
  const byUrgency = (a: P, b: P) =>
    Number(b.priority === favoured) - Number(a.priority === favoured) || a.order - b.order;
  if (pool.length === 0) return [];
  const anchor = pool.reduce((best, piece) => (byUrgency(piece, best) < 0 ? piece : best));
  const distance = ({ length }: P) => Math.abs(length - anchor.length);
  const others = pool
    .filter((piece) => piece !== anchor && piece.group === anchor.group)
    .sort((a, b) => distance(a) - distance(b) || byUrgency(a, b));

  const batch = [anchor];
  let { rows, length: longest } = anchor;
  for (const piece of others) {
    const grown = { rows: rows + piece.rows, longest: Math.max(longest, piece.length) };
    const cost = grown.rows * grown.longest;
    const waste = cost - rows * longest - piece.rows * piece.length;
    if (grown.rows > limits.rows || cost > limits.cost || waste > limits.waste) continue;
    batch.push(piece);
    ({ rows, longest } = grown);
  }
  return batch;
}
