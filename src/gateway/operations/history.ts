// /v1/admin/history: the traffic of the last day, for the dashboard's charts.
import { z } from 'zod';
import { type HistoryRange, historyRanges } from '../../core/history.ts';
import type { Target } from '../../core/job.ts';
import { historyPoints } from '../../core/metrics/history.ts';
import type { Gateway } from '../gateway.ts';
import { validate } from '../http/validation.ts';
import { RouteGroup } from '../openapi/route-group.ts';

const ranges = Object.keys(historyRanges) as HistoryRange[];
const query = z.strictObject(
  {
    range: z.enum(ranges, { error: `one of ${ranges.join(', ')}` }).default('1h'),
    target: z
      .string()
      .regex(/^(model|upstream)\.[\w.-]{1,200}$/, { error: '"model.NAME" or "upstream.NAME"' })
      .optional()
      .describe('`model.NAME` or `upstream.NAME`. By default, the whole service.'),
  },
  { error: 'only the parameters range and target' },
);

export function historyRoutes(gateway: Gateway): RouteGroup {
  return new RouteGroup(gateway, 'Operations', { needs: 'admin' }).json(
    'GET /v1/admin/history',
    'Arrivals, failures, backlog and latency over time',
    { query, reply: 'history' },
    async (c) => {
      const { range, target } = validate(query, c.req.query());
      const subjects = target ? ['*' as const, target as Target] : ['*' as const];
      const [observed = [], own = observed] = await gateway.store(c).history.steps(range, subjects);
      return { step: historyRanges[range].stepMs / 1000, points: historyPoints(observed, own) };
    },
  );
}
