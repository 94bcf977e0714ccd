// The service's numbers, for Prometheus and for the dashboard's charts. Every gateway gives the same.
import { type Context, Hono } from 'hono';
import type { Catalogue } from '../../core/catalogue.ts';
import type { QueueOverview } from '../../core/job-store.ts';
import { outcomes, targetsOf, totalOf } from '../../core/metrics/counters.ts';
import { metricsText } from '../../core/metrics/families.ts';
import { latencyMs, readHistogram } from '../../core/metrics/histogram.ts';
import type { Gateway } from '../gateway.ts';
import { authenticateAdmin } from '../http/auth.ts';
import { jsonReply } from '../http/reply.ts';

/** Running totals; a chart is made from the differences between two readings. */
export function activityOf(catalogue: Catalogue, overview: QueueOverview) {
  const { backlogs, counters } = overview;
  return {
    latency_bounds: latencyMs.bounds.filter(Number.isFinite).map((ms) => ms / 1000),
    targets: targetsOf(catalogue, overview).map((target) => ({
      target,
      accepted: totalOf(counters, 'accepted', target),
      finished: outcomes.reduce((sum, outcome) => sum + totalOf(counters, outcome, target), 0),
      queued: backlogs.find((backlog) => backlog.target === target)?.queued ?? 0,
      latency_counts: readHistogram(latencyMs, counters, target).buckets.map(({ count }) => count),
    })),
  };
}

export function metricsRoutes(gateway: Gateway): Hono {
  function survey(c: Context) {
    authenticateAdmin(c, gateway);
    const store = gateway.store(c);
    return Promise.all([store.catalogue(0), store.overview()]);
  }

  return new Hono()
    .get('/metrics', async (c) => {
      const text = metricsText(...(await survey(c)), gateway.config.queue.max_bytes);
      return new Response(text, { headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' } });
    })
    .get('/v1/admin/activity', async (c) => jsonReply(activityOf(...(await survey(c)))));
}
