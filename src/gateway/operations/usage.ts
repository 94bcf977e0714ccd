// /v1/usage: calls and tokens by key, target, model and day, and where each key stands against its limits.
import type { Context } from 'hono';
import { z } from 'zod';
import { ANONYMOUS } from '../../core/config/keys.ts';
import { invalidInput, SluiceError } from '../../core/errors.ts';
import { targetName } from '../../core/job.ts';
import { keyLimitsOf, periodEndOf } from '../../core/keys/limits.ts';
import { dateOf, dayOf, USAGE, type UsageRow } from '../../core/keys/usage.ts';
import { quote, suggest } from '../../core/text.ts';
import type { Gateway } from '../gateway.ts';
import { authenticate } from '../http/auth.ts';
import { validate } from '../http/validation.ts';
import { RouteGroup } from '../openapi/route-group.ts';
import type { UsageReport } from '../openapi/usage-replies.ts';
import type { Caller } from '../submit/context.ts';

const date = z.iso.date({ error: 'a day such as 2030-01-31' }).optional();
const name = z.string().min(1, { error: 'a name' }).optional();
const usageQuery = z.object({
  from: date.describe(`The first day, in UTC. By default, the last ${USAGE.daysByDefault} days are given.`),
  to: date.describe('The last day. By default, today.'),
  key: name.describe("A key's name. Only an admin may name another than its own."),
  target: name.describe('`model.NAME`, `upstream.NAME`, or NAME for either.'),
  model: name,
});
type Query = z.output<typeof usageQuery>;

function readQuery(c: Context): Query {
  const known = Object.keys(usageQuery.shape);
  for (const [field, values] of Object.entries(c.req.queries())) {
    if (!known.includes(field))
      throw new SluiceError('invalid_input', `There is no filter ${quote(field)}. ${suggest(field, known)}`);
    if (values.length > 1) throw invalidInput(field, 'one value', String(values.length));
  }
  return validate(usageQuery, c.req.query());
}

/** Newest first, and only those that are kept. */
function daysOf(query: Query, today: number): number[] {
  const to = query.to ? dayOf(Date.parse(query.to)) : today;
  const from = query.from ? dayOf(Date.parse(query.from)) : to - USAGE.daysByDefault + 1;
  if (from > to) throw invalidInput('from', `a day no later than ${dateOf(to)}`, dateOf(from));
  const oldest = today - USAGE.daysKept + 1;
  if (to < oldest)
    throw invalidInput('to', `a day from ${dateOf(oldest)}, the oldest that is kept`, dateOf(to));
  if (from > today) throw invalidInput('from', `a day no later than today, ${dateOf(today)}`, dateOf(from));
  const last = Math.min(to, today);
  return Array.from({ length: last - Math.max(from, oldest) + 1 }, (_, back) => last - back);
}

function ownerOf(caller: Caller, { key }: Query): string | undefined {
  if (caller.admin || key === caller.name) return key;
  if (key === undefined) return caller.name;
  throw new SluiceError('forbidden', "Only an admin key may read another key's usage.", { field: 'key' });
}

const modelOf = ({ target, model }: UsageRow) =>
  target.startsWith('model.') ? targetName(target) : model || null;
const compare = (a: string, b: string) => Number(a > b) - Number(a < b);

function resultOf(row: UsageRow): UsageReport['results'][number] {
  const { day, owner, target, measures } = row;
  return {
    day: dateOf(day),
    key: owner === ANONYMOUS ? null : owner,
    target,
    model: modelOf(row),
    ...measures,
    total_tokens: measures.input_tokens + measures.output_tokens + measures.estimated_tokens,
  };
}

async function readUsage(c: Context, gateway: Gateway): Promise<UsageReport> {
  const caller = authenticate(c, gateway);
  const query = readQuery(c);
  const [owner, now] = [ownerOf(caller, query), Date.now()];
  const days = daysOf(query, dayOf(now));
  const keeps = (row: UsageRow) =>
    (!query.target || [row.target, targetName(row.target)].includes(query.target)) &&
    (!query.model || query.model === modelOf(row));
  const limits = Object.entries(gateway.config.keys)
    .filter(([name]) => owner === undefined || name === owner)
    .flatMap(([name, key]) => keyLimitsOf(key.limits).map((limit) => ({ owner: name, limit })));

  const { usage } = gateway.store(c);
  const [rows, spent] = await Promise.all([usage.rows({ days, owner, keeps }), usage.spent(limits, now)]);
  rows.sort(
    (a, b) =>
      b.day - a.day || compare(a.owner, b.owner) || compare(a.target, b.target) || compare(a.model, b.model),
  );
  return {
    from: dateOf(Math.min(...days)),
    to: dateOf(Math.max(...days)),
    results: rows.map(resultOf),
    limits: limits.map(({ owner: key, limit }, index) => ({
      key,
      limit: limit.text,
      count: limit.count,
      used: spent[index] ?? 0,
      resets_at: limit.isBudget ? new Date(periodEndOf(limit, now)).toISOString() : null,
    })),
  };
}

export function usageRoutes(gateway: Gateway): RouteGroup {
  return new RouteGroup(gateway, 'Operations').json(
    'GET /v1/usage',
    "Calls and tokens by key, target, model and day. An admin sees every key's",
    { query: usageQuery, reply: 'usage' },
    (c) => readUsage(c, gateway),
  );
}
