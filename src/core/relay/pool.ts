// An upstream as a pool of endpoints, each with a bucket for every model, and which limits hold where.

import { SluiceError } from '../errors.ts';
import { type Target, upstreamTarget } from '../job.ts';
import type { EndpointEntry, UpstreamEntry } from './entry.ts';
import type { Assessment } from './message.ts';
import { type Cost, type Limit, parseLimits } from './pacing.ts';
import type { FaultCause } from './retry.ts';

export interface EndpointPlan<L = Limit> {
  name: string;
  standby: boolean;
  limits: L[];
  concurrency?: number;
  models: Record<string, L[]>;
}

/** An upstream's limits, parsed. Its own hold over all its endpoints together. */
export interface PoolPlan<L = Limit> {
  target: Target;
  limits: L[];
  concurrency?: number;
  endpoints: EndpointPlan<L>[];
}

export interface Outage {
  since: number;
  cause: FaultCause;
  reason: string;
  /** By key. Unset if it holds everyone's jobs. */
  suspects?: Record<string, unknown>;
}

interface ScopeUse {
  limits: { text: string; count: number; used: number }[];
  /** Set while it is down. */
  outage?: Outage;
}

export interface BucketUse extends ScopeUse {
  /** As `modelNameOf` gives it. */
  model: string;
  sentLastSecond: number;
  /** Calls a second, while a 429 is remembered. */
  learntRate?: number;
  pausedUntil?: number;
}

export interface EndpointUse extends ScopeUse {
  name: string;
  inFlight: number;
  buckets: BucketUse[];
}

/** Where an upstream stands now, across all workers. */
export interface UpstreamUse extends Pick<ScopeUse, 'limits'> {
  inFlight: number;
  endpoints: EndpointUse[];
}

/** Names go into Redis keys, where "|" divides the parts and "*" stands for every other name. */
export const MODEL_NAME = /^(?!.*[|*])[ -~]{1,256}$/;

/** What a call's bucket is called. It is empty for a call that names no model. */
export function modelNameOf({ quota, model }: Pick<Assessment, 'quota' | 'model'>): string {
  const name = quota ?? model;
  if (!name) return '';
  return MODEL_NAME.test(name) ? name : '*';
}

export const endpointEntriesOf = ({ endpoints }: UpstreamEntry): EndpointEntry[] =>
  endpoints ?? [{ name: '1', host: '', standby: false, limits: [], models: {} }];

export function planOf<L>(entry: UpstreamEntry, parse: (texts: string[]) => L[]): PoolPlan<L> {
  return {
    target: upstreamTarget(entry.name),
    limits: parse(entry.limits),
    concurrency: entry.concurrency,
    endpoints: endpointEntriesOf(entry).map(({ name, standby, limits, concurrency, models }) => ({
      name,
      standby,
      limits: parse(limits),
      concurrency,
      models: Object.fromEntries(Object.entries(models).map(([model, texts]) => [model, parse(texts)])),
    })),
  };
}

/** Every limit that a call to this model at this endpoint is under. */
export function limitsAt<L>(upstream: { limits: L[] }, endpoint: EndpointPlan<L>, model: string): L[] {
  const own = Object.hasOwn(endpoint.models, model) ? endpoint.models[model] : undefined;
  return [...upstream.limits, ...endpoint.limits, ...(own ?? [])];
}

export const limitPassedBy = (cost: Cost, limits: readonly Limit[]): Limit | undefined =>
  limits.find(({ unit, count }) => cost[unit] > count);

const primaryLimitsOf = (entry: UpstreamEntry, model: string): Limit[][] =>
  endpointEntriesOf(entry)
    .filter(({ standby }) => !standby)
    .map((endpoint) => parseLimits(limitsAt(entry, endpoint, model)));

/** The error owed to a call that no amount of waiting would make room for. */
export function refusalOfCost(cost: Cost, entry: UpstreamEntry, model: string): SluiceError | undefined {
  const passed = primaryLimitsOf(entry, model).map((limits) => limitPassedBy(cost, limits));
  const [limit] = passed;
  if (!limit || passed.includes(undefined)) return undefined;
  const isOf = (texts: string[] = []) => texts.includes(limit.text);
  const ofEndpoint = entry.endpoints?.some(({ limits }) => isOf(limits));
  const setting = isOf(entry.limits) ? 'limits' : ofEndpoint ? 'endpoints' : 'models';
  return new SluiceError(
    'cost_exceeds_limit',
    `This call would reserve ${cost[limit.unit]} ${limit.unit}, more than the whole limit of "${limit.text}". ` +
      'Shorten it, lower its max_tokens, or give its true cost in a Sluice-Tokens header.',
    { bound: `upstreams.${entry.name}.${setting}` },
  );
}

/** A call of more than this share of a limit on tokens may wait long while smaller ones still fit. */
const LARGE_SHARE = 0.1;

/** Calls that wait for different things are in different groups, so that a key's own do not hold each other up. */
export function groupOf(cost: Cost, entry: UpstreamEntry, model: string): string | undefined {
  const isLarge = primaryLimitsOf(entry, model)
    .flat()
    .some(({ unit, count }) => unit !== 'requests' && cost[unit] > count * LARGE_SHARE);
  return isLarge || model ? `${isLarge ? 'large' : ''}|${model}` : undefined;
}
