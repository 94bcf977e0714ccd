// Where jobs' time goes: since the start as histograms, and lately as sums.
import type { HistogramKind } from './histogram.ts';

export const stageNames = ['smoothing', 'queue', 'prepare', 'run', 'finish'] as const;
export type Stage = (typeof stageNames)[number];

export const byStage = <T>(make: (stage: Stage) => T) =>
  Object.fromEntries(stageNames.map((stage) => [stage, make(stage)])) as Record<Stage, T>;

/** From a small model's run to a backlog of an hour. */
const boundsMs = [
  ...[0.1, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500],
  ...[1, 2.5, 5, 10, 30, 60, 300, 3600, Infinity].map((seconds) => seconds * 1000),
];

export const stageMs = byStage((stage): HistogramKind => ({ name: `stage_${stage}_ms`, bounds: boundsMs }));
export const latencyMs: HistogramKind = { name: 'latency_ms', bounds: boundsMs };

/** How far back "lately" reaches. */
export const RECENT_MS = 30_000;

/** Sums over the jobs of one model that succeeded, in milliseconds. */
export interface StageTotals extends Record<Stage, number> {
  jobs: number;
  /** Time in which any job was at that stage. Jobs share a batch, and may be prepared side by side. */
  preparing: number;
  running: number;
  finishing: number;
}

export function sumStages(parts: readonly StageTotals[]): StageTotals {
  const sum = (field: keyof StageTotals) => parts.reduce((total, part) => total + part[field], 0);
  return {
    ...byStage(sum),
    jobs: sum('jobs'),
    preparing: sum('preparing'),
    running: sum('running'),
    finishing: sum('finishing'),
  };
}
