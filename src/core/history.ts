// What the service did lately, as Redis keeps it.
import type { DeathReport } from './catalogue.ts';
import type { Target } from './job.ts';

/** Each has about as many steps as a chart has room for, which is also what bounds its size. */
export const historyRanges = {
  '5m': { stepMs: 1000, steps: 300 },
  '1h': { stepMs: 10_000, steps: 360 },
  '24h': { stepMs: 300_000, steps: 288 },
} as const;
export type HistoryRange = keyof typeof historyRanges;

/** What happened in one step. Whatever is zero is left out. */
export interface HistoryStep {
  at: number;
  /** The time that was observed. Only the steps of the whole service have it. */
  ms?: number;
  accepted?: number;
  finished?: number;
  succeeded?: number;
  /** Jobs that failed, or ended with an upstream's error as their reply. */
  failed?: number;
  /** The most that waited. */
  backlog?: number;
  /** Jobs by the upper bound of their latency's bucket, in milliseconds. */
  latency?: Record<string, number>;
}

/** The latest of `count` deaths that were alike. */
export interface RepeatedDeath extends DeathReport {
  count: number;
  firstAt: number;
}

export interface HistoryStore {
  /** Oldest first, over the last `spanMs` or the whole range. A target has steps only where it was in use. */
  steps(range: HistoryRange, subjects: (Target | '*')[], spanMs?: number): Promise<HistoryStep[][]>;
  /** Newest first. */
  deaths(): Promise<RepeatedDeath[]>;
}
