import { useState } from 'preact/hooks';
import type { JobDetail } from '../../../openapi/job-replies.ts';
import { clock, count, duration, shortVersion } from '../format.ts';
import { cancel, hasFailed, redeliver, retry } from '../jobs/actions.ts';
import { Input, Output } from '../jobs/contents.tsx';
import { MissingJob, Steps } from '../jobs/steps.tsx';
import { prettyJson } from '../json.ts';
import { linkTo } from '../location.ts';
import { Action } from '../parts/action.tsx';
import { type Column, Figures, Problem, Section, StateBadge, Table, Title } from '../parts/basics.tsx';
import { JobStatus } from '../parts/job-status.tsx';
import { Timings } from '../parts/stages.tsx';
import { TextBlock } from '../parts/text-block.tsx';
import { usePolled } from '../polling.ts';
import type { PageProps } from './page.ts';

const time = (instant?: string | null) => instant && clock(instant);
const outcome = (error: string | null, otherwise: string) =>
  error ? <span class="bad">{error}</span> : otherwise;
const jobLink = (id?: string) => id && <a href={linkTo(`jobs/${id}`)}>{id.slice(0, 8)}</a>;

const attemptColumns: Column<JobDetail['attempts'][number]>[] = [
  { label: 'Started', cell: ({ started_at }) => time(started_at) },
  {
    label: 'Took',
    cell: ({ started_at, ended_at }) =>
      started_at && ended_at ? duration((Date.parse(ended_at) - Date.parse(started_at)) / 1000) : '–',
  },
  { label: 'Outcome', cell: ({ error, ended_at }) => outcome(error, ended_at ? 'Ended' : 'Running') },
];

const deliveryColumns: Column<JobDetail['deliveries'][number]>[] = [
  { label: 'Sent', cell: ({ at }) => time(at) },
  { label: 'Reply', cell: ({ status }) => status ?? '–' },
  { label: 'Outcome', cell: ({ error }) => outcome(error, 'Delivered') },
];

function figuresOf(job: JobDetail) {
  const { model, upstream, version, key, metrics, request_id } = job;
  return {
    [upstream ? 'Upstream' : 'Model']: (
      <a href={linkTo(`${upstream ? 'upstreams' : 'models'}/${model}`)}>{model}</a>
    ),
    Version: !upstream && version && <code title={version}>{shortVersion(version)}</code>,
    Key: key && <a href={linkTo('jobs', { key })}>{key}</a>,
    Priority: job.priority,
    Created: time(job.created_at),
    'Held until': job.scheduled_at !== job.created_at && time(job.scheduled_at),
    Finished: time(job.completed_at),
    Deadline: !job.completed_at && time(job.deadline),
    Took: metrics.total_time !== undefined && duration(metrics.total_time),
    'Jobs ahead': job.queue_position && count(job.queue_position),
    Tokens: metrics.input_token_count && count(metrics.input_token_count),
    'Request id': request_id !== job.id && request_id,
    'Step of': jobLink(job.parent),
    'Retry of': jobLink(job.retry_of),
    'Retried as': jobLink(job.retried_as),
  };
}

function Deliveries({ job, onChange }: { job: JobDetail; onChange(): void }) {
  const { delivery, receiver, completed_at, deliveries } = job;
  if (!delivery) return null;
  const aside = (
    <div class="controls">
      <StateBadge state={delivery.status} />
      <span class="muted">
        to {receiver}
        {delivery.next_attempt_at && `, next at ${clock(delivery.next_attempt_at)}`}
      </span>
      {completed_at && <Action run={() => redeliver(job).then(onChange)}>Redeliver</Action>}
    </div>
  );
  return (
    <Section title="Webhook" aside={aside}>
      <Table columns={deliveryColumns} rows={deliveries} ifNone="Nothing has been sent yet." />
    </Section>
  );
}

/** Cancel keeps its place once the job has ended, so that a click meant for it cannot land on Retry. */
function JobActions({ job, onChange }: { job: JobDetail; onChange(): void }) {
  const [wasOpen] = useState(!job.completed_at);
  const openRetry = async () => location.assign(linkTo(`jobs/${(await retry(job)).id}`));
  return (
    <>
      {job.completed_at && job.input_kept && (
        <Action class={hasFailed(job) ? 'primary' : undefined} run={openRetry}>
          {hasFailed(job) ? 'Retry' : 'Run again'}
        </Action>
      )}
      {wasOpen && (
        <Action isSpent={Boolean(job.completed_at)} run={() => cancel(job).then(onChange)}>
          Cancel
        </Action>
      )}
    </>
  );
}

/** An output can be large, and does not change. */
const isSettled = (job?: JobDetail) => job?.completed_at && job.delivery?.status !== 'pending';

export function JobPage({ name: id }: PageProps) {
  const {
    data: job,
    error,
    refresh,
  } = usePolled<JobDetail>(`v1/admin/predictions/${id}`, (last) => (isSettled(last) ? 60_000 : 1000));
  if (!job) return error ? <MissingJob id={id} error={error} /> : null;
  return (
    <>
      <Title kind={job.plain ? 'Plain call' : 'Job'} actions={<JobActions job={job} onChange={refresh} />}>
        <code>{job.id}</code> <JobStatus job={job} />
      </Title>
      <Problem error={error} />
      {job.error && (
        <p class="notice bad">
          {job.error} {job.code && <code>{job.code}</code>}
        </p>
      )}
      {job.truncated && <p class="notice warn">Its text was longer than the model takes, and was cut.</p>}
      <Figures of={figuresOf(job)} />
      <div class="halves">
        <Section title={job.upstream ? 'Request' : 'Input'}>
          <div class="card padded stack">
            <Input job={job} />
          </div>
        </Section>
        <Section title={job.upstream ? 'Reply' : 'Output'}>
          <div class="card padded stack">
            <Output job={job} />
            <Timings metrics={job.metrics} />
          </div>
        </Section>
      </div>
      {job.pipeline && <Steps job={job} />}
      {job.metadata !== undefined && (
        <Section title="Metadata">
          <div class="card padded">
            <TextBlock text={prettyJson(job.metadata)} />
          </div>
        </Section>
      )}
      <Section
        title="Attempts"
        aside={
          job.attempt_count > job.attempts.length && (
            <p class="muted">The last of {count(job.attempt_count)}</p>
          )
        }
      >
        <Table
          columns={attemptColumns}
          rows={job.attempts}
          ifNone={job.completed_at ? 'It never started.' : 'It has not started.'}
        />
      </Section>
      <Deliveries job={job} onChange={refresh} />
    </>
  );
}
