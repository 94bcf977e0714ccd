// /v1/admin/predictions: every key's jobs, for the operator.
import { type Context, Hono } from 'hono';
import { z } from 'zod';
import { ANONYMOUS } from '../../core/config/keys.ts';
import { SluiceError } from '../../core/errors.ts';
import type { Job } from '../../core/job.ts';
import { predictionOf } from '../../core/prediction.ts';
import type { Gateway } from '../gateway.ts';
import { authenticateAdmin } from '../http/auth.ts';
import { jsonReply, originOf } from '../http/reply.ts';
import { validate } from '../http/validation.ts';

export const recentJobsSchema = z.object({
  only: z.enum(['failed', 'webhook'], { error: '"failed" or "webhook"' }).optional(),
});

/** A webhook's path may hold its receiver's secret, and an output may be large. */
export function summaryOf(job: Job, origin: string) {
  const { output: _, urls: __, webhook, ...prediction } = predictionOf({ ...job, output: undefined }, origin);
  return {
    ...prediction,
    key: job.owner === ANONYMOUS ? null : job.owner,
    receiver: webhook && new URL(webhook).origin,
  };
}

export function jobRoutes(gateway: Gateway): Hono {
  const summary = (c: Context, job: Job) => summaryOf(job, originOf(c, gateway));
  return new Hono()
    .get('/v1/admin/predictions', async (c) => {
      authenticateAdmin(c, gateway);
      const { only } = validate(recentJobsSchema, c.req.query());
      const jobs = await gateway.store(c).recent([ANONYMOUS, ...Object.keys(gateway.config.keys)], only);
      return jsonReply({ results: jobs.map((job) => summary(c, job)) });
    })
    .post('/v1/admin/predictions/:id/cancel', async (c) => {
      authenticateAdmin(c, gateway);
      return jsonReply(summary(c, await gateway.store(c).cancel(c.req.param('id'), null)));
    })
    .post('/v1/admin/predictions/:id/redeliver', async (c) => {
      authenticateAdmin(c, gateway);
      const job = await gateway.store(c).redeliver(c.req.param('id'), null);
      if (!job.delivery) throw new SluiceError('conflict', 'This job has no delivery to repeat.');
      return jsonReply(summary(c, job));
    });
}
