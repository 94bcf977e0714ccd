// What the overview and the page of one model or upstream both say.
import { describeFailures } from '../../../../core/metrics/lately.ts';
import type { Status } from '../../../openapi/replies.ts';
import { count, duration } from '../format.ts';
import { linkTo } from '../location.ts';
import type { Served } from './health.tsx';

export type Model = Status['models'][number];
export type Upstream = Status['upstreams'][number];

export const backlogFacts = ({ queued, running, oldest_age }: Served) => [
  `${count(queued)} waiting`,
  `${count(running)} running`,
  oldest_age >= 1 && `oldest ${duration(oldest_age)}`,
];

export const trafficFigures = ({ queued, running, oldest_age, lately }: Served) => ({
  Waiting: count(queued),
  Running: count(running),
  'Longest wait': oldest_age >= 1 && duration(oldest_age),
  'Succeeded, 5 min': count(lately.succeeded),
  'Failed, 5 min': count(lately.failed),
});

export function Failures({ kind, target }: { kind: 'model' | 'upstream'; target: Served }) {
  const failures = describeFailures(target.lately);
  return failures ? (
    <p>
      <a class="bad" href={linkTo('jobs', { [kind]: target.name, only: 'error' })}>
        {failures}
      </a>
    </p>
  ) : null;
}

export function ModelRemarks({ model }: { model: Model }) {
  const { error, warning, bottleneck, unbatched_because, lately, running, queued } = model;
  const isQuiet = lately.succeeded + lately.failed + running + queued === 0;
  return (
    <div>
      {error && <p class="bad">{error}</p>}
      <Failures kind="model" target={model} />
      {warning && <p class="warn">{warning}</p>}
      {bottleneck && <p>{bottleneck}</p>}
      {!bottleneck && !error && lately.failed === 0 && (
        <p class="muted">
          {isQuiet ? 'No jobs lately.' : `${count(lately.succeeded)} succeeded in the last 5 minutes.`}
        </p>
      )}
      {unbatched_because && <p class="muted">Runs unbatched: {unbatched_because}</p>}
    </div>
  );
}

/** One of an upstream's models can be down while its endpoint serves the others. */
export function ModelOutages({ endpoints }: Pick<Upstream, 'endpoints'>) {
  const outages = endpoints.flatMap(({ models }) =>
    models.flatMap(({ model, error, held_keys }) =>
      error
        ? `${model ?? 'A model'} is down${held_keys ? ` for ${held_keys.join(', ')}` : ''}: ${error}`
        : [],
    ),
  );
  return (
    <>
      {[...new Set(outages)].map((outage) => (
        <p key={outage} class="bad">
          {outage}
        </p>
      ))}
    </>
  );
}
