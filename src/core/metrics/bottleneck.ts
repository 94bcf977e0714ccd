// What slows a model's jobs, and what to change, in plain words.
import type { ModelState } from '../catalogue.ts';
import { type StageTotals, stageNames } from '../stages.ts';
import { formatDuration } from '../text.ts';

export interface Situation {
  state: ModelState;
  /** How long the oldest job that could start has waited. */
  oldestMs: number;
  /** Whether a slice is taking its jobs now. */
  isServed: boolean;
  /** A host offers it, but that host's slices do not answer. */
  isSilent?: boolean;
  isPaused?: boolean;
  isPipeline?: boolean;
  recent: StageTotals;
}

/** A shorter wait is the price of any queue, and more slices would not end it. */
const NOTABLE_WAIT_MS = 20;
const STALLED_MS = 1000;
/** Fewer may have waited only for a load, which is no reason to add slices. */
const TELLING_JOBS = 10;

const whyUnserved: Record<ModelState, string> = {
  offline: 'Jobs are waiting, and no worker offers this model. Start one.',
  failed: 'Jobs are waiting, and the model cannot be loaded. Its error says why.',
  loading: 'Jobs are waiting for the model to load.',
  idle: 'Jobs are waiting for a slice to load this model. Add slices, or make it resident.',
  ready: 'Jobs are waiting while the slices serve other models. Add slices or hosts.',
};

const duration = (ms: number) => (ms < 10 ? `${Number(ms.toPrecision(2))} ms` : formatDuration(ms));

function describeWait(recent: StageTotals, isBackedUp: boolean): string | undefined {
  const total = stageNames.reduce((sum, stage) => sum + recent[stage], 0);
  const wait = Math.max(recent.smoothing, recent.queue);
  if (recent.smoothing + recent.queue < total / 2 || wait / recent.jobs < NOTABLE_WAIT_MS) return undefined;
  const share = `${duration(wait / recent.jobs)} of ${duration(total / recent.jobs)}`;
  if (recent.smoothing > recent.queue)
    return `Jobs are held back by their key's rate (${share}): raise its rate or burst.`;
  return isBackedUp || recent.jobs >= TELLING_JOBS
    ? `Jobs wait in the queue (${share}): add slices or hosts.`
    : undefined;
}

function describeWork({ jobs, preparing, running, finishing }: StageTotals): string {
  const run = duration(running / jobs);
  const against = (ms: number) => `${duration(ms / jobs)} a job against ${run}`;
  if (running >= Math.max(preparing, finishing)) {
    return `Running the model is the slowest step (${run} a job).`;
  }
  return preparing >= finishing
    ? `Preparing inputs takes longer than running them (${against(preparing)}): send smaller inputs, or speed up their preparation.`
    : `Finishing results takes longer than running the model (${against(finishing)}): return less, or speed up postprocessing.`;
}

/** Null when nothing waits and nothing has run lately. */
export function bottleneckOf({
  state,
  oldestMs,
  isServed,
  isSilent,
  isPaused,
  isPipeline,
  recent,
}: Situation): string | null {
  if (isPaused) return 'It is paused, so its jobs wait until it is resumed.';
  const isBackedUp = oldestMs >= STALLED_MS;
  if (isBackedUp && isPipeline && state === 'ready')
    return 'Calls wait for earlier ones to end: speed up their steps, or raise its concurrency.';
  if (isBackedUp && isSilent && state === 'offline') return 'Jobs are waiting for a slice that is silent.';
  if (isBackedUp && (!isServed || state !== 'ready')) return whyUnserved[state];
  if (recent.jobs === 0) {
    return isBackedUp ? 'Jobs are waiting, and none has succeeded lately.' : null;
  }
  return [describeWait(recent, isBackedUp), describeWork(recent)].filter(Boolean).join(' ');
}
