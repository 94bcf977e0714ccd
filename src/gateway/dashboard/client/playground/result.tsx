import type { Prediction } from '../../../openapi/replies.ts';
import { count, duration, percent } from '../format.ts';
import { isRecord, prettyJson } from '../json.ts';
import { linkTo } from '../location.ts';
import { Gauge } from '../parts/basics.tsx';
import { JobStatus } from '../parts/job-status.tsx';
import { Timings } from '../parts/stages.tsx';
import { TextBlock } from '../parts/text-block.tsx';
import type { Session } from './session.ts';

const SCORES_SHOWN_MAX = 10;

/** Labels, entities and answers, where each has a probability. */
function scoresIn(output: unknown): { label: string; score: number }[] {
  return [output]
    .flat()
    .slice(0, SCORES_SHOWN_MAX)
    .flatMap((item) => {
      const { label, entity_group, word, answer, score } = isRecord(item)
        ? item
        : ({} as Record<string, unknown>);
      const text = entity_group ? `${word} (${entity_group})` : (label ?? answer);
      return typeof text === 'string' && typeof score === 'number' && score >= 0 && score <= 1
        ? { label: text, score }
        : [];
    });
}

function progressOf({ metrics, queue_position }: Prediction): string {
  if (metrics.total_time !== undefined) return duration(metrics.total_time);
  return queue_position ? `${count(queue_position)} ahead` : '';
}

function Outcome({ prediction, streamed }: { prediction: Prediction; streamed: Session['streamed'] }) {
  const { status, error, output, metrics, truncated } = prediction;
  const isGenerated = metrics.output_token_count !== undefined;
  // A model that does not stream gives its output as one chunk.
  const showsStream = streamed && (streamed.chunks > 1 || status !== 'succeeded');
  return (
    <>
      <p class="controls">
        <JobStatus job={prediction} />
        <span class="muted">{progressOf(prediction)}</span>
        <a href={linkTo(`jobs/${prediction.id}`)}>Open the job</a>
      </p>
      {error && <p class="bad">{error}</p>}
      {truncated && isGenerated && <p class="notice warn">The text reached its limit of tokens.</p>}
      {truncated && !isGenerated && (
        <p class="notice warn">
          The text was longer than the model takes, and was cut
          {metrics.input_token_count ? ` to ${count(metrics.input_token_count)} tokens` : ''}. The result
          ignores the rest.
        </p>
      )}
      {showsStream && <pre class="stream">{streamed.text}</pre>}
      <Timings metrics={metrics} />
      {scoresIn(output).map(({ label, score }, index) => (
        <Gauge key={index} label={label} figure={percent(score)} parts={[['water', score]]} />
      ))}
      {status === 'succeeded' && <TextBlock text={prettyJson(output)} name="output.json" />}
    </>
  );
}

export function Result({ session: { prediction, streamed, problem, isRunning } }: { session: Session }) {
  return (
    <output id="result" aria-label="Result">
      {problem && <p class="bad">{problem}</p>}
      {prediction && <Outcome prediction={prediction} streamed={streamed} />}
      {!prediction && !problem && (
        <p class="empty">{isRunning ? 'Running…' : 'The result will appear here.'}</p>
      )}
    </output>
  );
}
