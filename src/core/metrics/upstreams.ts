// Metrics for upstreams. Callers name models, so only those in the settings become labels.
import type { UpstreamEntry } from '../catalogue.ts';
import { type Target, upstreamTarget } from '../job.ts';
import { type BucketUse, type EndpointUse, endpointEntriesOf, type UpstreamUse } from '../relay/pool.ts';
import { faultCauses } from '../relay/retry.ts';
import { type Totals, totalOf } from './counters.ts';
import { counter, gauge, histogram, type Labels, type Sample } from './exposition.ts';
import { readHistogram, sendMs } from './histogram.ts';

/** What an endpoint's counters are kept under. */
export const endpointSubject = (target: Target, endpoint: string): Target => `${target}|${endpoint}`;

const STATUSES_NAMED = [400, 401, 403, 404, 429, 500, 502, 503, 504, 529];
const statusLabels = ['2xx', '3xx', '4xx', '5xx', ...STATUSES_NAMED.map(String), 'none'].sort();

export function statusLabelOf(status: number | undefined): string {
  if (status === undefined) return 'none';
  return STATUSES_NAMED.includes(status) ? String(status) : `${Math.floor(status / 100)}xx`;
}

interface EndpointSeries {
  labels: Labels;
  subject: Target;
  use: EndpointUse;
  listed: BucketUse[];
  /** Each listed model's bucket, and all the others under "*". */
  models: [Labels, BucketUse[]][];
}

function endpointSeriesOf(entry: UpstreamEntry, { endpoints }: UpstreamUse): EndpointSeries[] {
  const target = upstreamTarget(entry.name);
  return endpoints.map((use, index) => {
    const labels = { target, endpoint: use.name };
    const listed = use.buckets.filter(({ model }) =>
      Object.hasOwn(endpointEntriesOf(entry)[index]?.models ?? {}, model),
    );
    const models: EndpointSeries['models'] = [
      ...listed.map((bucket): [Labels, BucketUse[]] => [{ ...labels, model: bucket.model }, [bucket]]),
      [{ ...labels, model: '*' }, use.buckets.filter((bucket) => !listed.includes(bucket))],
    ];
    return { labels, subject: endpointSubject(target, use.name), use, listed, models };
  });
}

/** An outage of a whole endpoint stands for those of its models. */
function outagesOf({ labels, use, models }: EndpointSeries): Sample[] {
  const whole = faultCauses.map(
    (cause): Sample => [{ ...labels, cause }, Number(use.outage?.cause === cause)],
  );
  const ofModels = models.flatMap(([ofModel, buckets]) =>
    faultCauses
      .filter((cause) => !use.outage && buckets.some(({ outage }) => outage?.cause === cause))
      .map((cause): Sample => [{ ...ofModel, cause }, 1]),
  );
  return [...whole, ...ofModels];
}

function limitFamilies(scopes: [Labels, UpstreamUse['limits']][]) {
  const samples = (field: 'used' | 'count') =>
    scopes.flatMap(([labels, limits]) =>
      [...new Map(limits.map((limit) => [limit.text, limit[field]]))].map(
        ([limit, value]): Sample => [{ ...labels, limit }, value],
      ),
    );
  return [
    gauge(
      'sluice_upstream_limit_used',
      'What counts against a limit in its present window.',
      samples('used'),
    ),
    gauge('sluice_upstream_limit_allowed', 'What the limit allows in a window.', samples('count')),
  ];
}

const totals = {
  sends: 'Calls sent, retries included.',
  refusals: 'Times that the upstream refused a call for its rate.',
  retries: 'Calls put back to be sent again.',
  tokens: 'Tokens that the upstream reported.',
};

/** `uses` are in the order of `entries`. */
export function upstreamFamilies(entries: UpstreamEntry[], uses: UpstreamUse[], counters: Totals): string[] {
  const upstreams = uses.flatMap((use, index) => {
    const entry = entries[index];
    return entry ? { target: upstreamTarget(entry.name), use, series: endpointSeriesOf(entry, use) } : [];
  });
  const endpoints = upstreams.flatMap(({ series }) => series);
  return [
    ...Object.entries(totals).map(([what, help]) =>
      counter(
        `sluice_upstream_${what}_total`,
        help,
        upstreams.map(({ target }) => [{ target }, totalOf(counters, what, target)]),
      ),
    ),
    gauge(
      'sluice_upstream_down',
      'Whether an endpoint, or a model there, is down.',
      endpoints.flatMap(outagesOf),
    ),
    gauge(
      'sluice_upstream_paused',
      'Whether the upstream has asked for a wait.',
      endpoints
        .flatMap(({ models }) => models)
        .map(([labels, buckets]) => [labels, Number(buckets.some(({ pausedUntil }) => pausedUntil))]),
    ),
    gauge(
      'sluice_upstream_in_flight',
      'Calls at the endpoint.',
      endpoints.map(({ labels, use }) => [labels, use.inFlight]),
    ),
    counter(
      'sluice_upstream_replies_total',
      'Attempts to send, by the status of the reply.',
      endpoints.flatMap(({ labels, subject }) =>
        statusLabels.map(
          (status): Sample => [{ ...labels, status }, totalOf(counters, `replies:${status}`, subject)],
        ),
      ),
    ),
    histogram(
      'sluice_upstream_duration_seconds',
      'From connecting to the end of the reply.',
      endpoints.map(({ labels, subject }) => [labels, readHistogram(sendMs, counters, subject)]),
      1000,
    ),
    ...limitFamilies([
      ...upstreams.map(({ target, use }): [Labels, UpstreamUse['limits']] => [{ target }, use.limits]),
      ...endpoints.flatMap(({ labels, use, listed }): [Labels, UpstreamUse['limits']][] => [
        [labels, use.limits],
        ...listed.map(({ model, limits }): [Labels, UpstreamUse['limits']] => [{ ...labels, model }, limits]),
      ]),
    ]),
  ];
}
