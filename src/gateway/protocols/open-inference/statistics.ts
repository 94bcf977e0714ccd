// Triton's statistics, from counters that every gateway shares.
import { type Job, modelTarget, withoutVersion } from '../../../core/job.ts';
import type { JobStore } from '../../../core/job-store.ts';
import { totalOf } from '../../../core/metrics/counters.ts';
import { stagesOf } from '../../../core/prediction.ts';

/** Adds the stages of one successful infer call. */
export function countInference(store: JobStore, job: Job): void {
  const stages = stagesOf(job);
  if (!stages) return;
  const target = withoutVersion(job.target);
  store.count(`infer_calls|${target}`, 1);
  store.count(`infer_queue_ms|${target}`, stages.smoothing + stages.queue);
  store.count(`infer_prepare_ms|${target}`, stages.prepare);
  store.count(`infer_run_ms|${target}`, stages.run);
  store.count(`infer_finish_ms|${target}`, stages.finish);
}

/** perf_analyzer reads every figure as an unsigned integer, without checking that it is there. */
export function statisticsOf(
  { name, version }: { name: string; version: string },
  counters: Record<string, number>,
) {
  const total = (what: string) => totalOf(counters, what, modelTarget(name));
  const timeIn = (...stages: string[]) => ({
    count: total('infer_calls'),
    ns: Math.round(stages.reduce((sum, stage) => sum + total(`infer_${stage}_ms`), 0) * 1e6),
  });
  const unused = { count: 0, ns: 0 };
  return {
    name,
    version,
    inference_count: total('rows'),
    execution_count: total('batches'),
    inference_stats: {
      success: timeIn('queue', 'prepare', 'run', 'finish'),
      fail: { count: total('failed'), ns: 0 },
      queue: timeIn('queue'),
      compute_input: timeIn('prepare'),
      compute_infer: timeIn('run'),
      compute_output: timeIn('finish'),
      cache_hit: unused,
      cache_miss: unused,
    },
    batch_stats: [],
  };
}
