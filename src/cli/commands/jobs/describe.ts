// Jobs, for a person.
import { stringifyJson } from '../../../core/json.ts';
import { clip, counted, formatDuration } from '../../../core/text.ts';
import type { BulkOutcome, JobDetail } from '../../../gateway/openapi/job-replies.ts';
import type { Prediction } from '../../../gateway/openapi/replies.ts';
import { formatTable, printable } from '../../terminal.ts';

/** A key that is not an admin gets only a prediction's fields. */
export type ShownJob = Omit<Prediction, 'output' | 'urls'> & Partial<JobDetail>;

const VALUE_CHARS_MAX = 2000;

const statusOf = ({ status, reply_status }: ShownJob) =>
  reply_status ? `${status} (${reply_status})` : status;
const callOf = ({ request }: ShownJob) => request && `${request.method} ${request.path ?? ''}`;
const timeOf = (seconds: number | undefined) =>
  seconds === undefined ? undefined : formatDuration(seconds * 1000);

export function describeJobs(jobs: ShownJob[], total: number | null): string {
  if (jobs.length === 0) return 'No jobs match.';
  const table = formatTable([
    ['ID', 'CREATED', 'KEY', 'TARGET', 'STATUS', 'TOOK', 'ABOUT'],
    ...jobs.map((job) => [
      job.id,
      job.created_at?.replace(/\.\d+/, '') ?? '-',
      job.key ?? '-',
      job.model,
      statusOf(job) + (job.retried_as ? ', retried' : ''),
      timeOf(job.metrics.total_time) ?? '-',
      clip(job.error ?? callOf(job) ?? ''),
    ]),
  ]);
  const shown = `These are the newest of ${total === null ? 'more' : counted(total, 'job')}. Raise --limit to see others.`;
  return [...table, ...(total === jobs.length ? [] : ['', shown])].join('\n');
}

function jsonOf(value: unknown): string | undefined {
  const text = value === undefined || value === null ? undefined : stringifyJson(value);
  return text && text.length > VALUE_CHARS_MAX ? `${clip(text, VALUE_CHARS_MAX)} (--json has it all)` : text;
}

export function describeJob(job: ShownJob): string {
  const { attempts = [], attempt_count = 0, deliveries = [], delivery, metrics } = job;
  const times = Object.entries(metrics).filter(([name]) => name.endsWith('_time'));
  const facts = [
    ['Id', job.id],
    ['Status', statusOf(job) + (job.plain ? ', as a plain call' : '')],
    ['Error', job.error && `${job.code}: ${job.error}`],
    [
      job.upstream ? 'Upstream' : 'Model',
      job.upstream ?? `${job.model}, version ${job.version.slice(0, 12)}`,
    ],
    ['Request', callOf(job)],
    ['Request id', job.request_id],
    ['Key', job.key],
    ['Retry of', job.retry_of],
    ['Retried as', job.retried_as],
    ['Created', job.created_at],
    ['Scheduled', job.scheduled_at !== job.created_at && job.scheduled_at],
    ['Completed', job.completed_at],
    ['Times', times.map(([name, seconds]) => `${name.replace('_time', '')} ${timeOf(seconds)}`).join(', ')],
    ...attempts.map(({ started_at, error }, n) => [
      `Attempt ${attempt_count - attempts.length + n + 1}`,
      `${started_at} ${error ?? ''}`,
    ]),
    ['Webhook', delivery && `${delivery.status} ${job.receiver ?? ''}`],
    ...deliveries.map(({ at, status, error }) => ['Delivery', `${at} ${error ?? status}`]),
    ['Metadata', jsonOf(job.metadata)],
    ['Input', jsonOf(job.input) ?? 'Not kept.'],
    ['Output', jsonOf(job.output)],
  ];
  return formatTable(facts.flatMap(([name, value]) => (name && value ? [[name, value]] : []))).join('\n');
}

export function describeOutcome(verb: string, { count, skipped }: Omit<BulkOutcome, 'cursor'>): string {
  const reasons = skipped.map((each) => printable(`Skipped ${counted(each.count, 'job')}: ${each.reason}`));
  return [`${verb} ${counted(count, 'job')}.`, ...reasons].join('\n');
}
