// /v1/admin/predictions: every key's jobs, for the operator.

import type { Context } from 'hono';
import { z } from 'zod';
import { ANONYMOUS } from '../../core/config/keys.ts';
import { SluiceError } from '../../core/errors.ts';
import type { Job } from '../../core/job.ts';
import { predictionOf } from '../../core/prediction.ts';
import type { Gateway } from '../gateway.ts';
import { originOf } from '../http/reply.ts';
import { validate } from '../http/validation.ts';
import { idIn, RouteGroup } from '../openapi/route-group.ts';

const recentJobsSchema = z.object({
  only: z.enum(['failed', 'webhook'], { error: '"failed" or "webhook"' }).optional(),
});

/** A webhook's path may hold its receiver's secret, and an output may be large. */
function summaryOf(job: Job, origin: string) {
  const { output: _, urls: __, webhook, ...prediction } = predictionOf({ ...job, output: undefined }, origin);
  return {
    ...prediction,
    key: job.owner === ANONYMOUS ? null : job.owner,
    receiver: webhook && new URL(webhook).origin,
  };
}

export function jobRoutes(gateway: Gateway): RouteGroup {
  const summary = (c: Context, job: Job) => summaryOf(job, originOf(c, gateway));
  const listing = { query: recentJobsSchema, reply: 'jobSummaries' } as const;
  return new RouteGroup(gateway, 'Operations', { needs: 'admin' })
    .json('GET /v1/admin/predictions', 'The latest predictions of all keys', listing, async (c) => {
      const { only } = validate(recentJobsSchema, c.req.query());
      const jobs = await gateway.store(c).recent([ANONYMOUS, ...Object.keys(gateway.config.keys)], only);
      return { results: jobs.map((job) => summary(c, job)) };
    })
    .json('POST /v1/admin/predictions/:id/cancel', "Cancel any key's prediction", 'jobSummary', async (c) =>
      summary(c, await gateway.store(c).cancel(idIn(c), null)),
    )
    .json(
      'POST /v1/admin/predictions/:id/redeliver',
      "Send any key's webhook again",
      'jobSummary',
      async (c) => {
        const job = await gateway.store(c).redeliver(idIn(c), null);
        if (!job.delivery) throw new SluiceError('conflict', 'This job has no delivery to repeat.');
        return summary(c, job);
      },
    );
}
