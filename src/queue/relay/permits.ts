// The right to send one call to an upstream, taken from all its limits in one step.
import type { UpstreamEntry } from '../../core/catalogue.ts';
import { type Target, upstreamTarget } from '../../core/job.ts';
import type { UpstreamQuota } from '../../core/relay/hints.ts';
import {
  type Cost,
  type Limit,
  type PacedLimit,
  parseLimits,
  type UpstreamUse,
} from '../../core/relay/pacing.ts';
import type { Sign } from '../../core/relay/retry.ts';
import type { Lease } from '../leases/lease.ts';
import type { RedisLink } from '../redis/link.ts';
import { type LuaList, listOf, Script } from '../scripts/script.ts';
import beginStreamSource from './begin-stream.lua';
import meters from './meters.lua';
import permitSource from './permit.lua';
import reportSource from './report.lua';
import upstream from './upstream.lua';
import useSource from './use.lua';

export interface Permit {
  /** On Redis's clock. */
  at: number;
  epoch: number;
  spent: Cost;
}

export interface Applicant {
  id: string;
  cost: Cost;
  /** If not, the job fails instead of being sent again, should this worker be lost. */
  repeatable: boolean;
}

export interface Grants {
  /** For the first applicants, in order. False for a job that is no longer this lease's. */
  permits: (Permit | false)[];
  /** Before the next call could go. A wake-up may cut it short. */
  waitMs: number;
}

export interface PermitReport {
  id: string;
  permit: Permit;
  reserved: Cost;
  /** With no request in it, the call was not sent. */
  used: Cost;
  sign?: Sign;
  pauseMs?: number;
  quotas: UpstreamQuota[];
}

interface Holder {
  target: Target;
  token: string;
  limits: PacedLimit[];
}

const withPacing = (body: string) => [meters, upstream, body].join('\n');
const permit = new Script<
  Holder & { lockKey: string; concurrency?: number; validMs: number; calls: Applicant[] },
  { permits: LuaList<Permit | false>; waitMs: number }
>(withPacing(permitSource));
const report = new Script<Holder & PermitReport, true>(withPacing(reportSource));
const beginStream = new Script<{ id: string; token: string; keepDeadline: boolean }, boolean>(
  beginStreamSource,
);
const use = new Script<{ upstreams: { target: Target; limits: Limit[] }[] }, LuaList<UpstreamUse>>(
  withPacing(useSource),
);

/** One lease's way to its upstream's limits. */
export class Permits {
  readonly #holder: Holder;

  constructor(
    readonly lease: Lease,
    limits: PacedLimit[],
    readonly concurrency: number | undefined,
  ) {
    this.#holder = { target: lease.target, token: lease.token, limits };
  }

  /** A permit holds for `validMs` from this call. A lease that is kept waiting must ask again every so often. */
  async take(calls: Applicant[], validMs: number): Promise<Grants> {
    const { link, lockKey } = this.lease;
    const { result } = await link.run(permit, {
      ...this.#holder,
      lockKey,
      concurrency: this.concurrency,
      validMs,
      calls,
    });
    return { permits: listOf(result.permits), waitMs: result.waitMs };
  }

  /** `lastReply` stays with the job as its output, unless a later send gives another. */
  async close(closing: PermitReport, lastReply?: Uint8Array): Promise<void> {
    await this.lease.link.run(report, { ...this.#holder, ...closing }, lastReply && [lastReply]);
  }

  /** Call it before a job's first chunk. False if the job is no longer this lease's. */
  async beginStream(id: string, keepDeadline: boolean): Promise<boolean> {
    const { link, token } = this.lease;
    return (await link.run(beginStream, { id, token, keepDeadline })).result;
  }
}

/** In the order given. */
export async function readUpstreamUse(link: RedisLink, entries: UpstreamEntry[]): Promise<UpstreamUse[]> {
  if (entries.length === 0) return [];
  const upstreams = entries.map(({ name, limits }) => ({
    target: upstreamTarget(name),
    limits: parseLimits(limits),
  }));
  const { result } = await link.run(use, { upstreams });
  return listOf(result).map((each) => ({ ...each, limits: listOf(each.limits) }));
}
