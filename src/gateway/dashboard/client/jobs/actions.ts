import type { JobSummary } from '../../../openapi/job-replies.ts';
import type { Prediction } from '../../../openapi/replies.ts';
import { post } from '../api.ts';

export const hasFailed = ({ status, reply_status = 0 }: JobSummary) =>
  status === 'failed' || reply_status >= 400;

export const cancel = ({ id }: JobSummary) => post<JobSummary>(`v1/admin/predictions/${id}/cancel`);
export const redeliver = ({ id }: JobSummary) => post<JobSummary>(`v1/admin/predictions/${id}/redeliver`);

/** Two operators who see the same job and both retry it get one new job between them. */
export const retry = ({ id, retried_as = '' }: JobSummary) =>
  post<Prediction>(`v1/predictions/${id}/retry`, undefined, {
    'idempotency-key': `retry-${id}-${retried_as}`,
  });
