import type { UpstreamEntry } from '../../src/core/catalogue.ts';
import {
  type EndpointSettings,
  endpointsOf,
  type UpstreamSettings,
  upstreamEntryOf,
} from '../../src/core/config/upstreams.ts';
import type { Target } from '../../src/core/job.ts';
import type { Log } from '../../src/core/log.ts';
import { Histogram, sendMs } from '../../src/core/metrics/histogram.ts';
import { endpointSubject, statusLabelOf } from '../../src/core/metrics/upstreams.ts';
import { type PacedLimit, paceLimits, parseLimits } from '../../src/core/relay/pacing.ts';
import { type PoolPlan, planOf } from '../../src/core/relay/pool.ts';
import { CostForecast } from '../../src/core/relay/vendors/forecast.ts';
import { enforcedLimits, type VendorName } from '../../src/core/relay/vendors/index.ts';
import type { Tracer } from '../../src/core/tracing.ts';
import type { Counters } from '../../src/queue/redis/counters.ts';
import { type Dial, dialerOf } from './connection.ts';
import { credentialsOf } from './credentials.ts';
import { warnerOfMissingUsage } from './missing-usage.ts';

export interface Endpoint {
  settings: EndpointSettings;
  credentials: string[];
  dial: Dial;
  /** Counts an attempt to send. It has no status if no whole reply came. */
  observe(status: number | undefined, ms: number): void;
}

/** One upstream as this worker knows it. */
export interface Upstream {
  target: Target;
  entry: UpstreamEntry;
  settings: UpstreamSettings;
  vendor: VendorName;
  forecast: CostForecast;
  plan: PoolPlan<PacedLimit>;
  endpoints: Map<string, Endpoint>;
  log: Log;
  tracer?: Tracer;
  warnOfMissingUsage(): void;
  count(what: 'sends' | 'refusals' | 'retries' | 'tokens' | 'unreported', amount?: number): void;
}

function createEndpoint(target: Target, settings: EndpointSettings, counters: Counters): Endpoint {
  const subject = endpointSubject(target, settings.name);
  const durations = new Histogram(sendMs);
  return {
    settings,
    credentials: credentialsOf(settings),
    dial: dialerOf(settings),
    observe(status, ms) {
      counters.add(`replies:${statusLabelOf(status)}|${subject}`, 1);
      if (status === undefined) return;
      durations.observe(ms);
      durations.flush(subject, (counter, amount) => counters.add(counter, amount));
    },
  };
}

export function createUpstream(
  name: string,
  settings: UpstreamSettings,
  counters: Counters,
  log: Log,
  tracer?: Tracer,
): Upstream {
  const entry = upstreamEntryOf(name, settings);
  const { vendor = 'generic' } = entry;
  const plan = planOf(entry, (texts) =>
    paceLimits(enforcedLimits(vendor, parseLimits(texts)), settings.margin),
  );
  const { target } = plan;
  return {
    target,
    entry,
    settings,
    vendor,
    forecast: new CostForecast(),
    plan,
    endpoints: new Map(
      endpointsOf(settings).map((each) => [each.name, createEndpoint(target, each, counters)]),
    ),
    log,
    tracer,
    warnOfMissingUsage: warnerOfMissingUsage(name, log),
    count: (what, amount = 1) => counters.add(`${what}|${target}`, amount),
  };
}
