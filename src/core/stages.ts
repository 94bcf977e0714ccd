// Where jobs' time goes.

export const stageNames = ['smoothing', 'queue', 'prepare', 'run', 'finish'] as const;
export type Stage = (typeof stageNames)[number];

export const byStage = <T>(make: (stage: Stage) => T) =>
  Object.fromEntries(stageNames.map((stage) => [stage, make(stage)])) as Record<Stage, T>;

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
