// How jobs end, and how those ends are divided among writes to Redis.
import type { Report } from '../../core/job.ts';
import { limits } from '../../core/limits.ts';

export type JobOutcome =
  | { id: string; state: 'succeeded' | 'failed'; report: Report; output?: Uint8Array }
  /** Back to the front of its lane, or to start again after `delayMs`. `cause` says why, if it was tried. */
  | { id: string; state: 'queued'; delayMs?: number; note?: string; cause?: string };

/** An id and a report, but for its error. */
const OVERHEAD_BYTES = 256;

const outputBytesOf = (outcome: JobOutcome) =>
  outcome.state === 'queued' ? 0 : (outcome.output?.length ?? 0);

export const isLarge = (outcome: JobOutcome): boolean => outputBytesOf(outcome) > limits.bytesPerWriteMax;

export const outputBytesIn = (outcomes: JobOutcome[]): number =>
  outcomes.reduce((sum, outcome) => sum + outputBytesOf(outcome), 0);

/** At least one group, each of one write's bytes or of a single outcome. */
export function groupByWrite(outcomes: JobOutcome[]): JobOutcome[][] {
  let group: JobOutcome[] = [];
  let groupBytes = 0;
  const groups = [group];
  for (const outcome of outcomes) {
    const errorBytes = outcome.state === 'queued' ? 0 : (outcome.report.error?.length ?? 0);
    const bytes = OVERHEAD_BYTES + errorBytes + outputBytesOf(outcome);
    if (group.length > 0 && groupBytes + bytes > limits.bytesPerWriteMax) {
      group = [];
      groupBytes = 0;
      groups.push(group);
    }
    group.push(outcome);
    groupBytes += bytes;
  }
  return groups;
}

/** Removes and gives every small outcome and then one large one, so that the next small ones wait for no more than that. */
export function takeNextOutcomes(pending: JobOutcome[]): JobOutcome[] {
  const all = pending.splice(0);
  const [large, ...later] = all.filter(isLarge);
  if (!large) return all;
  pending.push(...later);
  return [...all.filter((outcome) => !isLarge(outcome)), large];
}
