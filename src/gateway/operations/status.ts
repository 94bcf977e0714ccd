import {
  type Catalogue,
  type DeathReport,
  type HostStatus,
  type ModelEntry,
  modelHealth,
} from '../../core/catalogue.ts';
import { modelTarget, upstreamTarget } from '../../core/job.ts';
import type { Backlog, QueueOverview } from '../../core/job-store.ts';
import { bottleneckOf } from '../../core/metrics/bottleneck.ts';
import { totalOf } from '../../core/metrics/counters.ts';
import type { UpstreamUse } from '../../core/relay/pacing.ts';
import { byStage, sumStages } from '../../core/stages.ts';
import type { Gateway } from '../gateway.ts';
import { jsonReply } from '../http/reply.ts';
import { type Details, RouteGroup } from '../openapi/route-group.ts';
import { paceStatusOf } from '../relay/status.ts';

const trafficOf = (backlog: Backlog | undefined) => ({
  queued: backlog?.queued ?? 0,
  running: backlog?.running ?? 0,
  oldest_age: (backlog?.oldestMs ?? 0) / 1000,
});

function modelStatusOf(
  { name, version, facts, precision, agreement }: ModelEntry,
  hosts: HostStatus[],
  { backlogs, counters }: QueueOverview,
) {
  const { state, error = null } = modelHealth(hosts, name);
  const backlog = backlogs.find(({ target }) => target === modelTarget(name));
  const reports = hosts.flatMap(({ slices }) => slices.flatMap(({ recent }) => Object.entries(recent)));
  const recent = sumStages(reports.flatMap(([model, totals]) => (model === name ? totals : [])));
  return {
    name,
    version,
    state,
    error,
    ...trafficOf(backlog),
    loads: totalOf(counters, 'loads', modelTarget(name)),
    stages:
      recent.jobs > 0 ? byStage((stage) => Math.round((1000 * recent[stage]) / recent.jobs) / 1e6) : null,
    bottleneck: bottleneckOf({
      state,
      recent,
      oldestMs: backlog?.oldestMs ?? 0,
      isServed: Boolean(backlog?.holders),
    }),
    max_batch: facts?.maxBatch ?? null,
    unbatched_because: facts?.unbatchedBecause ?? null,
    precision: precision ?? null,
    agreement: agreement ?? null,
  };
}

const deathOf = ({ at, exitCode, peakMemoryBytes, memoryLimitBytes, ...report }: DeathReport) => ({
  ...report,
  at: new Date(at).toISOString(),
  exit_code: exitCode,
  peak_memory_bytes: peakMemoryBytes ?? null,
  memory_limit_bytes: memoryLimitBytes ?? null,
});

export function statusOf(
  { models, upstreams, hosts }: Catalogue,
  overview: QueueOverview,
  uses: UpstreamUse[],
) {
  const { backlogs, counters, bytes } = overview;
  return {
    models: models.map((model) => modelStatusOf(model, hosts, overview)),
    slices: hosts.flatMap(({ slices }) => slices.map(({ recent: _, ...slice }) => slice)),
    upstreams: upstreams.map((upstream, index) => ({
      ...upstream,
      ...trafficOf(backlogs.find(({ target }) => target === upstreamTarget(upstream.name))),
      ...paceStatusOf(upstream.name, uses[index], hosts, counters),
    })),
    deaths: hosts
      .flatMap(({ deaths }) => deaths)
      .sort((a, b) => b.at - a.at)
      .map(deathOf),
    queue: { bytes },
  };
}

export function statusRoutes(gateway: Gateway): RouteGroup {
  const reloading: Details = { replies: { 202: 'reloading' } };
  return new RouteGroup(gateway, 'Operations', { needs: 'admin' })
    .json('GET /v1/status', 'Models, slices, upstreams and deaths', 'status', async (c) => {
      const store = gateway.store(c);
      const [catalogue, overview] = await Promise.all([store.catalogue(0), store.overview()]);
      return statusOf(catalogue, overview, await store.upstreamUse(catalogue.upstreams));
    })
    .add('POST /v1/admin/reload', 'Have every worker host read its settings again', reloading, async (c) => {
      await gateway.store(c).requestReload();
      return jsonReply({ status: 'reloading' }, 202);
    });
}
