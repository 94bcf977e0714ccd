import { type Catalogue, type ModelEntry, reportsOn, versionHealth } from '../../core/catalogue.ts';
import { modelTarget, versionTarget } from '../../core/job.ts';
import type { QueueOverview } from '../../core/job-store.ts';
import { backlogOf, totalOf } from '../../core/metrics/counters.ts';
import { latencyMs, readHistogram } from '../../core/metrics/histogram.ts';
import { numberOf } from '../../core/versions.ts';

function shareOf({ version: main, numbers = {}, traffic }: ModelEntry, version: string): number {
  if (!traffic) return version === main ? 1 : 0;
  const weights = Object.entries(traffic);
  const sum = (entries: typeof weights) => entries.reduce((total, [, weight]) => total + weight, 0);
  return sum(weights.filter(([number]) => numbers[number] === version)) / sum(weights);
}

/** Every version that a call may name, and any other that still has jobs. */
export function versionStatuses(
  model: ModelEntry,
  { versions, hosts }: Catalogue,
  { backlogs, counters }: QueueOverview,
) {
  const { name } = model;
  const offered = versions.flatMap((entry) => (entry.name === name ? entry.version : []));
  const withJobs = backlogs.flatMap(({ target, queued, running }) => {
    const [plain, version] = target.split('@');
    return plain === modelTarget(name) && version && queued + running > 0 ? version : [];
  });
  return [...new Set([...offered, ...withJobs])].map((version) => {
    const target = versionTarget(name, version);
    const { state, error = null } = versionHealth(hosts, { name, version });
    const { buckets, count, sum } = readHistogram(latencyMs, counters, target);
    const p95Ms = buckets.find((bucket) => bucket.count >= 0.95 * count)?.bound ?? Infinity;
    const hasIt = hosts.filter((host) =>
      reportsOn([host], name).some(
        ({ serving, others }) => serving?.version === version || others?.[version],
      ),
    );
    return {
      version,
      number: numberOf(model, version) ?? null,
      state,
      error,
      retired: !offered.includes(version),
      share: shareOf(model, version),
      hosts: hasIt.map(({ id }) => id),
      queued: backlogOf(backlogs, target).queued,
      succeeded: count,
      failed: totalOf(counters, 'failed', target),
      mean_time: count > 0 ? Math.round((1000 * sum) / count) / 1e6 : null,
      p95_time: count > 0 && Number.isFinite(p95Ms) ? p95Ms / 1000 : null,
    };
  });
}
