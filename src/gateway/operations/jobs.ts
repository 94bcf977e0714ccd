// /v1/admin/predictions: every key's jobs, for the operator.

import type { Context } from 'hono';
import type { z } from 'zod';
import { invalidInput, SluiceError } from '../../core/errors.ts';
import type { Job } from '../../core/job.ts';
import { parseJson } from '../../core/json.ts';
import { formatBytes } from '../../core/text.ts';
import { SMALL_BYTES } from '../../core/upload-budget.ts';
import type { Gateway } from '../gateway.ts';
import { readBody } from '../http/body.ts';
import { readSubmitContext } from '../http/context.ts';
import { originOf } from '../http/reply.ts';
import { cancelAll, retryAll } from '../jobs/bulk.ts';
import { bulkRetrySchema, bulkSchema, filterOf, listSchema, validateStrictly } from '../jobs/filters.ts';
import { listJobs } from '../jobs/list.ts';
import { detailOf, summaryOf } from '../jobs/views.ts';
import { idIn, RouteGroup } from '../openapi/route-group.ts';

async function listAll(c: Context, gateway: Gateway) {
  const { jobs, next, filter, isWhole } = await listJobs(c, gateway, 'summaries');
  const total = isWhole ? jobs.length : await gateway.store(c).search.count(filter);
  const results = jobs.map((job) => summaryOf(job, originOf(c, gateway)));
  return { previous: null, next, total: total ?? null, results };
}

async function actOnAll(c: Context, gateway: Gateway, act: typeof retryAll, schema: typeof bulkSchema) {
  const context = readSubmitContext(c, gateway);
  const body = await readBody(c, gateway, context.caller.name);
  // To ignore a filter here would be to touch more jobs than were meant.
  const [inQuery] = Object.keys(c.req.query());
  if (inQuery !== undefined) throw invalidInput('query', 'filters in the JSON body', 'a query string');
  if (body.length > SMALL_BYTES) throw invalidInput('body', 'a few filters', formatBytes(body.length));
  const {
    dry_run = false,
    safe_to_repeat,
    cursor,
    ...filters
  } = validateStrictly<z.output<typeof bulkRetrySchema>>(
    schema,
    body.length > 0 ? parseJson(body) : undefined,
  );
  return act(context, {
    filter: filterOf(filters),
    isDryRun: dry_run,
    isSafeToRepeat: safe_to_repeat,
    cursor,
  });
}

const listing = { query: listSchema, reply: 'jobPage' } as const;
const canceling = { body: bulkSchema, reply: 'bulkOutcome' } as const;
const retrying = { ...canceling, body: bulkRetrySchema };

export function jobRoutes(gateway: Gateway): RouteGroup {
  const summary = (c: Context, job: Job) => summaryOf(job, originOf(c, gateway));
  return new RouteGroup(gateway, 'Operations', { needs: 'admin' })
    .json('GET /v1/admin/predictions', "Find any key's jobs, newest first", listing, (c) =>
      listAll(c, gateway),
    )
    .json('GET /v1/admin/predictions/:id', "Any key's job, with its attempts", 'jobDetail', async (c) =>
      detailOf(await gateway.store(c).read(idIn(c), null), originOf(c, gateway)),
    )
    .json(
      'POST /v1/admin/predictions/retry',
      'Retry the finished jobs that match, once each',
      retrying,
      (c) => actOnAll(c, gateway, retryAll, retrying.body),
    )
    .json('POST /v1/admin/predictions/cancel', 'Cancel the unfinished jobs that match', canceling, (c) =>
      actOnAll(c, gateway, cancelAll, canceling.body),
    )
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
