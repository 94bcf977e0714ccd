import type { Prediction } from '../../../openapi/replies.ts';
import { Badge, StateBadge } from './basics.tsx';

export const statusWords = {
  starting: 'queued',
  processing: 'running',
  succeeded: 'succeeded',
  failed: 'failed',
  canceled: 'canceled',
};

/** The API calls a relayed job succeeded once it has a reply, whatever that reply says. */
export function JobStatus({ job }: { job: Pick<Prediction, 'status'> & { reply_status?: number } }) {
  const { status, reply_status: reply = 0 } = job;
  if (status === 'succeeded' && reply >= 400) return <Badge tone="bad">replied {reply}</Badge>;
  return <StateBadge state={statusWords[status]} />;
}
