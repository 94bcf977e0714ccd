// Retries or cancels all that match the filter, after saying how many that is.
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { counted } from '../../../../core/text.ts';
import type { BulkOutcome, JobPage } from '../../../openapi/job-replies.ts';
import { call, post } from '../api.ts';
import { count } from '../format.ts';
import { type Query, withQuery } from '../location.ts';
import { Action } from '../parts/action.tsx';
import { describeFilter } from './filters.tsx';

const verbs = {
  retry: {
    label: 'Retry',
    done: 'Retried',
    effect:
      'Each becomes a new job of the same key, with the same input. Unless a status is chosen, only failures are retried.',
    none: 'Only a finished job whose input is kept, and that has not been retried already, can be retried.',
  },
  cancel: {
    label: 'Cancel',
    done: 'Canceled',
    effect: 'This cannot be undone. Jobs that arrive from now on are left alone.',
    none: 'Only a job that is queued or running can be canceled.',
  },
};
type Verb = keyof typeof verbs;

interface Plan {
  verb: Verb;
  filter: Query;
  description: string;
  outcome: Outcome;
  /** With the calls that an upstream may have acted on. */
  repeating: Outcome;
}

interface Outcome {
  count: number;
  skipped: Map<string, number>;
}

/** The gateway gives a cursor where one call was not time enough. */
async function apply(verb: Verb, body: object): Promise<Outcome> {
  const outcome: Outcome = { count: 0, skipped: new Map() };
  let cursor: string | undefined;
  do {
    const part = await post<BulkOutcome>(`v1/admin/predictions/${verb}`, { ...body, cursor });
    outcome.count += part.count;
    for (const { reason, count } of part.skipped)
      outcome.skipped.set(reason, (outcome.skipped.get(reason) ?? 0) + count);
    cursor = part.cursor ?? undefined;
  } while (cursor);
  return outcome;
}

/** The filter is closed at the newest job there is now, so no more are touched than were counted. */
async function planFor(verb: Verb, open: Query): Promise<Plan> {
  const [newest] = (await call<JobPage>(withQuery('v1/admin/predictions', { limit: '1' }))).results;
  const created_before = new Date(Date.parse(newest?.created_at ?? '1970') + 1).toISOString();
  const filter = { created_before, ...open };
  const outcome = await apply(verb, { ...filter, dry_run: true });
  const repeating =
    outcome.skipped.size > 0
      ? await apply(verb, { ...filter, dry_run: true, safe_to_repeat: true })
      : outcome;
  return { verb, filter, description: describeFilter(open), outcome, repeating };
}

const Skipped = ({ outcome }: { outcome: Outcome }) => (
  <>
    {[...outcome.skipped].map(([reason, number]) => (
      <p key={reason} class="muted">
        {count(number)} left out: {reason}
      </p>
    ))}
  </>
);

function Confirmation({ plan, onClose }: { plan: Plan; onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [done, setDone] = useState<Outcome>();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { label, done: past, effect, none } = verbs[plan.verb];
  const [repeats, setRepeats] = useState(false);
  const doubtful = plan.repeating.count - plan.outcome.count;
  const outcome = done ?? (repeats ? plan.repeating : plan.outcome);
  const jobs = counted(outcome.count, 'job');
  const isAsking = !done && outcome.count > 0;
  const closer = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => closer.current?.focus(), [done]);
  return (
    <dialog ref={dialog} class="card" aria-labelledby="question" onClose={onClose}>
      <h2 id="question" aria-live="polite">
        {done ? `${past} ${jobs}` : isAsking ? `${label} ${jobs}?` : `There is nothing to ${plan.verb}`}
      </h2>
      <p>
        {plan.description
          ? `Matching: ${plan.description}.`
          : 'There is no filter, so this covers every key and target.'}
      </p>
      {!done && <p class="muted">{isAsking || doubtful > 0 ? effect : none}</p>}
      <Skipped outcome={outcome} />
      {!done && doubtful > 0 && (
        <p>
          <label>
            <input type="checkbox" checked={repeats} onChange={() => setRepeats(!repeats)} /> It is safe to
            repeat the {counted(doubtful, 'call')} that the upstream may have acted on
          </label>
        </p>
      )}
      <div class="controls">
        <button ref={closer} type="button" onClick={() => dialog.current?.close()}>
          {isAsking ? 'Go back' : 'Close'}
        </button>
        {!done && outcome.count > 0 && (
          <Action
            class={plan.verb === 'cancel' ? 'danger' : 'primary'}
            run={() =>
              apply(plan.verb, { ...plan.filter, safe_to_repeat: repeats || undefined }).then(setDone)
            }
          >
            {label} {jobs}
          </Action>
        )}
      </div>
    </dialog>
  );
}

export function BulkActions({ filter }: { filter: Query }) {
  const [plan, setPlan] = useState<Plan>();
  return (
    <>
      {(['retry', 'cancel'] as const).map((verb) => (
        <Action key={verb} run={() => planFor(verb, filter).then(setPlan)}>
          {verbs[verb].label} all…
        </Action>
      ))}
      {plan && <Confirmation plan={plan} onClose={() => setPlan(undefined)} />}
    </>
  );
}
