import type { UpstreamSettings } from '../../src/core/config/upstreams.ts';
import { type Target, upstreamTarget } from '../../src/core/job.ts';
import type { Log } from '../../src/core/log.ts';
import { type PacedLimit, paceLimits, parseLimits } from '../../src/core/relay/pacing.ts';
import { CostForecast } from '../../src/core/relay/vendors/forecast.ts';
import { enforcedLimits, type VendorName, vendorNameOf } from '../../src/core/relay/vendors/index.ts';
import type { Counters } from '../../src/queue/redis/counters.ts';
import { type Dial, dialerOf } from './connection.ts';
import { credentialsOf } from './credentials.ts';

/** One upstream as this worker knows it. */
export interface Upstream {
  name: string;
  target: Target;
  settings: UpstreamSettings;
  vendor: VendorName;
  forecast: CostForecast;
  limits: PacedLimit[];
  credentials: string[];
  dial: Dial;
  log: Log;
  count(what: 'sends' | 'refusals' | 'retries' | 'tokens', amount?: number): void;
}

export function createUpstream(
  name: string,
  settings: UpstreamSettings,
  counters: Counters,
  log: Log,
): Upstream {
  const target = upstreamTarget(name);
  const vendor = vendorNameOf(settings);
  return {
    name,
    target,
    settings,
    vendor,
    forecast: new CostForecast(),
    limits: paceLimits(enforcedLimits(vendor, parseLimits(settings.limits)), settings.margin),
    credentials: credentialsOf(settings),
    dial: dialerOf(settings),
    log,
    count: (what, amount = 1) => counters.add(`${what}|${target}`, amount),
  };
}
