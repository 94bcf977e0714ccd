import type { HostStatus, UpstreamEntry } from '../../core/catalogue.ts';
import { upstreamTarget } from '../../core/job.ts';
import { totalOf } from '../../core/metrics/counters.ts';
import {
  type BucketUse,
  type EndpointUse,
  endpointEntriesOf,
  type Outage,
  type UpstreamUse,
} from '../../core/relay/pool.ts';

const instantOf = (at: number | undefined) => (at ? new Date(at).toISOString() : null);
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

const limitUseOf = (limits: UpstreamUse['limits'] = []) =>
  limits.map(({ text, count, used }) => ({ limit: text, allowed: count, used }));

const outageStatusOf = (outage: Outage | undefined) => ({
  error: outage?.reason ?? null,
  down_since: instantOf(outage?.since),
  held_keys: outage?.suspects ? Object.keys(outage.suspects).sort() : null,
});

/** When the first of them opens again, if all are paused. */
function pauseEndOf(buckets: BucketUse[]): number | undefined {
  const ends = buckets.map(({ pausedUntil = 0 }) => pausedUntil);
  return (ends.length > 0 && Math.min(...ends)) || undefined;
}

function stateOf(outage: Outage | undefined, buckets: BucketUse[]) {
  if (outage) return 'down';
  return pauseEndOf(buckets) ? 'paused' : 'ready';
}

function paceOf(buckets: BucketUse[]) {
  const rates = buckets.flatMap(({ learntRate }) => learntRate ?? []);
  return {
    sent_last_second: sum(buckets.map(({ sentLastSecond }) => sentLastSecond)),
    learnt_rate: rates.length > 0 ? Number(sum(rates).toPrecision(3)) : null,
    paused_until: instantOf(pauseEndOf(buckets)),
  };
}

function endpointStatusOf({ name, outage, limits, inFlight, buckets }: EndpointUse, entry: UpstreamEntry) {
  const { host = '', standby = false } = endpointEntriesOf(entry).find((each) => each.name === name) ?? {};
  return {
    name,
    host,
    standby,
    state: stateOf(outage, buckets),
    ...outageStatusOf(outage),
    use: limitUseOf(limits),
    in_flight: inFlight,
    sent_last_second: paceOf(buckets).sent_last_second,
    models: buckets.map((bucket) => ({
      model: bucket.model || null,
      state: stateOf(bucket.outage, [bucket]),
      ...outageStatusOf(bucket.outage),
      use: limitUseOf(bucket.limits),
      ...paceOf([bucket]),
    })),
  };
}

/** What /v1/status says of an upstream, beyond its settings and its backlog. */
export function paceStatusOf(
  entry: UpstreamEntry,
  use: UpstreamUse | undefined,
  hosts: HostStatus[],
  counters: Record<string, number>,
) {
  const total = (what: string) => totalOf(counters, what, upstreamTarget(entry.name));
  const endpoints = use?.endpoints ?? [];
  const buckets = endpoints.flatMap((endpoint) => endpoint.buckets);
  const outage = endpoints.every((endpoint) => endpoint.outage) ? endpoints[0]?.outage : undefined;
  const isServed = hosts.some(({ upstreams }) => upstreams.includes(entry.name));
  return {
    state: isServed ? stateOf(outage, buckets) : 'offline',
    error: outage?.reason ?? null,
    down_since: instantOf(outage && Math.max(...endpoints.map((endpoint) => endpoint.outage?.since ?? 0))),
    use: limitUseOf(use?.limits),
    in_flight: use?.inFlight ?? 0,
    ...paceOf(buckets),
    sends: total('sends'),
    refusals: total('refusals'),
    retries: total('retries'),
    tokens: total('tokens'),
    replies_without_usage: total('unreported'),
    endpoints: endpoints.map((endpoint) => endpointStatusOf(endpoint, entry)),
  };
}
