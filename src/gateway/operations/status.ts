import { Hono } from 'hono';
import { type Catalogue, modelHealth } from '../../core/catalogue.ts';
import { modelTarget, type Target, upstreamTarget } from '../../core/job.ts';
import type { QueueOverview } from '../../core/job-store.ts';
import { bottleneckOf } from '../../core/metrics/bottleneck.ts';
import { sumStages } from '../../core/metrics/stages.ts';
import type { UpstreamUse } from '../../core/relay/pacing.ts';
import { authenticateAdmin } from '../auth.ts';
import type { Gateway } from '../gateway.ts';
import { paceStatusOf } from '../relay/status.ts';
import { jsonReply } from '../reply.ts';

function statusOf(
  { models, upstreams, hosts }: Catalogue,
  { backlogs, counters, bytes }: QueueOverview,
  uses: UpstreamUse[],
) {
  const traffic = (target: Target) => {
    const backlog = backlogs.find((each) => each.target === target);
    return {
      queued: backlog?.queued ?? 0,
      running: backlog?.running ?? 0,
      oldest_age: (backlog?.oldestMs ?? 0) / 1000,
    };
  };
  return {
    models: models.map(({ name, version, facts }) => {
      const { state, error = null } = modelHealth(hosts, name);
      const backlog = backlogs.find(({ target }) => target === modelTarget(name));
      return {
        name,
        version,
        state,
        error,
        ...traffic(modelTarget(name)),
        loads: counters[`loads|${modelTarget(name)}`] ?? 0,
        bottleneck: bottleneckOf({
          state,
          oldestMs: backlog?.oldestMs ?? 0,
          isServed: Boolean(backlog?.holders),
          recent: sumStages([]),
        }),
        max_batch: facts?.maxBatch ?? null,
        unbatched_because: facts?.unbatchedBecause ?? null,
      };
    }),
    slices: hosts.flatMap(({ slices }) => slices),
    upstreams: upstreams.map((upstream, index) => ({
      ...upstream,
      ...traffic(upstreamTarget(upstream.name)),
      ...paceStatusOf(upstream.name, uses[index], hosts, counters),
    })),
    deaths: hosts
      .flatMap(({ deaths }) => deaths)
      .sort((a, b) => b.at - a.at)
      .map(({ at, exitCode, peakMemoryBytes, memoryLimitBytes, ...report }) => ({
        ...report,
        at: new Date(at).toISOString(),
        exit_code: exitCode,
        peak_memory_bytes: peakMemoryBytes ?? null,
        memory_limit_bytes: memoryLimitBytes ?? null,
      })),
    queue: { bytes },
  };
}

export function statusRoutes(gateway: Gateway): Hono {
  return new Hono()
    .get('/v1/status', async (c) => {
      authenticateAdmin(c, gateway);
      const store = gateway.store(c);
      const [catalogue, overview] = await Promise.all([store.catalogue(0), store.overview()]);
      return jsonReply(statusOf(catalogue, overview, await store.upstreamUse(catalogue.upstreams)));
    })
    .post('/v1/admin/reload', async (c) => {
      authenticateAdmin(c, gateway);
      await gateway.store(c).requestReload();
      return jsonReply({ status: 'reloading' }, 202);
    });
}
