import type { HostStatus } from '../../core/catalogue.ts';
import { upstreamTarget } from '../../core/job.ts';
import { totalOf } from '../../core/metrics/counters.ts';
import type { UpstreamUse } from '../../core/relay/pacing.ts';

function stateOf(name: string, use: UpstreamUse | undefined, hosts: HostStatus[]) {
  if (!hosts.some(({ upstreams }) => upstreams.includes(name))) return 'offline';
  if (use?.down) return 'down';
  return use?.pausedUntil ? 'paused' : 'ready';
}

/** What /v1/status says of an upstream, beyond its settings and its backlog. */
export function paceStatusOf(
  name: string,
  use: UpstreamUse | undefined,
  hosts: HostStatus[],
  counters: Record<string, number>,
) {
  const total = (what: string) => totalOf(counters, what, upstreamTarget(name));
  return {
    state: stateOf(name, use, hosts),
    use: use?.limits.map(({ text, count, used }) => ({ limit: text, allowed: count, used })) ?? [],
    in_flight: use?.inFlight ?? 0,
    sent_last_second: use?.sentLastSecond ?? 0,
    learnt_rate: use?.learntRate === undefined ? null : Number(use.learntRate.toPrecision(3)),
    paused_until: use?.pausedUntil ? new Date(use.pausedUntil).toISOString() : null,
    sends: total('sends'),
    refusals: total('refusals'),
    retries: total('retries'),
    tokens: total('tokens'),
  };
}
