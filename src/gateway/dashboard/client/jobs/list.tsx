import { useRef, useState } from 'preact/hooks';
import { clip, formatBytes } from '../../../../core/text.ts';
import type { JobSummary } from '../../../openapi/job-replies.ts';
import { clock, count, duration } from '../format.ts';
import { linkTo } from '../location.ts';
import { Action } from '../parts/action.tsx';
import { Rows, StateBadge } from '../parts/basics.tsx';
import { JobStatus, statusWords } from '../parts/job-status.tsx';
import { cancel, hasFailed, retry } from './actions.ts';

function gistOf({ request, input, input_bytes }: JobSummary): string {
  if (request) return `${request.method} ${request.path ?? ''}`;
  return input === undefined ? `An input of ${formatBytes(input_bytes)}` : clip(JSON.stringify(input), 200);
}

interface RowProps {
  job: JobSummary;
  isHeld: boolean;
  onChange(): void;
}

/** It never turns into another action under the pointer. Once pressed, it only says what came of that. */
function RowAction({ job, isHeld, onChange }: RowProps) {
  const [done, setDone] = useState<string>();
  const mayRetry = hasFailed(job) && job.input_kept && !job.retried_as;
  const possible = job.completed_at ? mayRetry && 'Retry' : 'Cancel';
  const offered = useRef(possible);
  if (!isHeld) offered.current = possible;
  const text = done ?? offered.current;
  if (!text) return null;
  async function run(): Promise<void> {
    if (possible === 'Cancel') setDone(statusWords[(await cancel(job)).status]);
    else await retry(job).then(() => setDone('retried'));
    onChange();
  }
  return (
    <Action run={run} isSpent={text !== possible} label={`${text} ${job.id}`}>
      {text}
    </Action>
  );
}

function JobRow({ job, isHeld, onChange }: RowProps) {
  const { id, model, key, error, created_at, completed_at, metrics, delivery, receiver, retried_as } = job;
  return (
    <li class="job">
      <div>
        <JobStatus job={job} />
      </div>
      <div>
        <strong>{model}</strong> <span class="muted">{key}</span>
      </div>
      <div class="what">
        <a href={linkTo(`jobs/${id}`)}>
          <code>{gistOf(job)}</code>
        </a>
        {error && <p class="bad">{clip(error, 300)}</p>}
        {job.parent && (
          <p class="muted">
            <a href={linkTo(`jobs/${job.parent}`)}>Step of {job.parent.slice(0, 8)}</a>
          </p>
        )}
        {retried_as && (
          <p class="muted">
            <a href={linkTo(`jobs/${retried_as}`)}>Retried</a>
          </p>
        )}
        {delivery && completed_at && (
          <p class="muted">
            <StateBadge state={delivery.status}>webhook {delivery.status}</StateBadge> to {receiver}
          </p>
        )}
      </div>
      <span class="took">{metrics.total_time !== undefined && duration(metrics.total_time)}</span>
      <span class="muted when">{created_at && clock(created_at)}</span>
      <div class="act">
        <RowAction job={job} isHeld={isHeld} onChange={onChange} />
      </div>
    </li>
  );
}

interface JobListProps {
  jobs: JobSummary[];
  summary: string;
  ifNone: string;
  onChange(): void;
}

/** Rows keep their places while the list is pointed at or has the focus, or a click could land on another job. */
export function JobList({ jobs, summary, ifNone, onChange }: JobListProps) {
  const list = useRef<HTMLDivElement>(null);
  const shown = useRef(jobs);
  const [, setRevision] = useState(0);
  const redraw = () => setTimeout(() => setRevision((last) => last + 1));
  // On a touch screen, the last thing that was tapped stays hovered.
  const aimedAt = matchMedia('(hover: hover)').matches ? '.job:hover, :focus-visible' : ':focus-visible';
  const isHeld = Boolean(list.current?.querySelector(aimedAt));
  shown.current = isHeld ? shown.current.map((job) => jobs.find(({ id }) => id === job.id) ?? job) : jobs;
  const unseen = jobs.filter((job) => !shown.current.includes(job)).length;
  return (
    <section aria-label="Jobs">
      <div class="heading list-state">
        <p class="muted">{summary}</p>
        <p class={isHeld ? 'muted warn' : 'muted'} role="status">
          {isHeld ? `Held still while you point${unseen > 0 ? `: ${count(unseen)} not shown` : ''}` : 'Live'}
        </p>
      </div>
      <div ref={list} onPointerEnter={redraw} onPointerLeave={redraw} onFocusIn={redraw} onFocusOut={redraw}>
        <Rows ifNone={ifNone}>
          {shown.current.map((job) => (
            <JobRow key={job.id} job={job} isHeld={isHeld} onChange={onChange} />
          ))}
        </Rows>
      </div>
    </section>
  );
}
