// Where a job's time went, as one bar.
import { type Stage, stageNames } from '../../../../core/stages.ts';
import type { Prediction } from '../../../openapi/replies.ts';
import { duration } from '../format.ts';
import { Gauge, type Tone } from './basics.tsx';

type Seconds = Partial<Record<Stage, number>>;

const tones: Record<Stage, Tone> = {
  smoothing: 'slate',
  queue: 'violet',
  prepare: 'amber',
  run: 'water',
  finish: 'rose',
};

export const StageLegend = ({ seconds }: { seconds?: Seconds }) => (
  <div class="legend">
    {stageNames.map((stage) => (
      <span key={stage} class={`key ${tones[stage]}`}>
        {stage} {seconds && duration(seconds[stage] ?? 0)}
      </span>
    ))}
  </div>
);

export function StageGauge({ label, seconds }: { label: string; seconds: Seconds }) {
  const total = stageNames.reduce((sum, stage) => sum + (seconds[stage] ?? 0), 0);
  const parts = stageNames.map((stage): [Tone, number] => [
    tones[stage],
    (seconds[stage] ?? 0) / (total || 1),
  ]);
  return <Gauge label={label} figure={duration(total)} parts={parts} />;
}

export function Timings({ metrics }: Pick<Prediction, 'metrics'>) {
  const { smoothing_time: smoothing, queue_time: queue, prepare_time: prepare } = metrics;
  const seconds = { smoothing, queue, prepare, run: metrics.predict_time, finish: metrics.finish_time };
  if (seconds.run === undefined) return null;
  return (
    <div class="stack">
      <StageGauge label="Where the time went" seconds={seconds} />
      <StageLegend seconds={seconds} />
    </div>
  );
}
