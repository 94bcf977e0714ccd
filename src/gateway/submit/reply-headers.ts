// What a caller is told about its job beside the result.
import type { Job } from '../../core/job.ts';
import type { RateStatus } from '../../core/job-store.ts';
import { stagesOf } from '../../core/prediction.ts';
import type { Caller } from './context.ts';

export type ReplyHeaders = Record<string, string>;

/** The parameters of both recent drafts, since each ignores the other's. */
export function rateLimitHeaders(
  { allowance: { rate } }: Caller,
  quota: RateStatus | undefined,
): ReplyHeaders {
  if (!rate || !quota) return {};
  const window = Math.ceil(rate.windowMs / 1000);
  const reset = Math.ceil(quota.resetMs / 1000);
  return {
    'ratelimit-policy': `"key";q=${Math.floor((rate.count * window * 1000) / rate.windowMs)};w=${window}`,
    ratelimit: `"key";r=${quota.remaining};t=${reset};a=${quota.remaining};w=${reset}`,
  };
}

const round = (ms: number) => Math.round(ms * 100) / 100;

export function jobHeaders(job: Job): ReplyHeaders {
  const headers: ReplyHeaders = { 'x-request-id': job.spec.requestId ?? job.id };
  const stages = stagesOf(job);
  if (stages) {
    const { smoothing, queue, prepare, run, finish } = stages;
    headers['server-timing'] =
      `smoothing;dur=${round(smoothing)}, queue;dur=${round(queue)}, prepare;dur=${round(prepare)}, run;dur=${round(run)}, finish;dur=${round(finish)}`;
  }
  if (job.report?.version) headers['sluice-version'] = job.report.version;
  if (job.report?.truncated) headers['sluice-truncated'] = 'true';
  if (job.report?.cached) headers['sluice-cache'] = 'hit';
  return headers;
}
