// How a target's jobs have ended lately. A model can be loaded and well, and still fail every job.
import type { HistoryStep } from '../history.ts';

export const LATELY_MS = 300_000;
/** Fewer may be one caller's mistake. */
const FAILING_FROM = 5;

export interface Lately {
  succeeded: number;
  failed: number;
  failed_in_a_row: number;
}

export function latelyOf(steps: HistoryStep[]): Lately {
  const lately = { succeeded: 0, failed: 0, failed_in_a_row: 0 };
  for (const { succeeded = 0, failed = 0 } of steps) {
    lately.succeeded += succeeded;
    lately.failed += failed;
    // The order within a step is not known.
    lately.failed_in_a_row = succeeded > 0 ? 0 : lately.failed_in_a_row + failed;
  }
  return lately;
}

export const isFailing = ({ failed_in_a_row }: Lately): boolean => failed_in_a_row >= FAILING_FROM;

export function describeFailures(lately: Lately): string | null {
  const [failed, all, inARow] = [lately.failed, lately.failed + lately.succeeded, lately.failed_in_a_row].map(
    (count) => count.toLocaleString('en'),
  );
  if (lately.failed === 0) return null;
  if (isFailing(lately)) return `Its last ${inARow} jobs all failed.`;
  return `${failed} of ${all} ${all === '1' ? 'job' : 'jobs'} failed in the last 5 minutes.`;
}
