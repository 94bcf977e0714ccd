import type { Context } from 'hono';
import { SluiceError } from '../../core/errors.ts';
import type { PageOptions } from '../../core/job-search.ts';
import { limits } from '../../core/limits.ts';
import type { Gateway } from '../gateway.ts';
import { originOf } from '../http/reply.ts';
import type { Caller } from '../submit/context.ts';
import { filterOf, readListQuery } from './filters.ts';

/** The page that the query asks for. With `caller`, it is of that key's jobs, unless an admin names another. */
export async function listJobs(c: Context, gateway: Gateway, detail: PageOptions['detail'], caller?: Caller) {
  const { cursor, ...query } = readListQuery(c);
  const { key = caller?.name, limit = limits.pageSize } = query;
  if (caller && !caller.admin && key !== caller.name)
    throw new SluiceError('forbidden', "Only an admin key may list another key's jobs.", { field: 'key' });
  const filter = filterOf({ ...query, key });
  // A cursor is in milliseconds.
  const beforeUs = cursor ? Math.round(Number(cursor) * 1000) : filter.beforeUs;
  const { jobs, rest } = await gateway
    .store(c)
    .search.page({ ...filter, beforeUs }, { size: Number(limit), detail });
  const nextQuery =
    rest && new URLSearchParams({ ...(query as object), cursor: String(Number(rest.beforeUs) / 1000) });
  const next = nextQuery ? `${originOf(c, gateway)}${c.req.path}?${nextQuery}` : null;
  return { jobs, next, filter, isWhole: !cursor && !rest };
}
