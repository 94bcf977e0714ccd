// /v1/admin: reloading the hosts and gateways, and forgetting what none of them serves.
import type { Context } from 'hono';
import { z } from 'zod';
import {
  type Catalogue,
  GATEWAY_PREFIX,
  type ReloadOutcome,
  reportsOn,
  versionHealth,
} from '../../core/catalogue.ts';
import { findByName } from '../../core/config/source-name.ts';
import { SluiceError } from '../../core/errors.ts';
import { isJobId, modelTarget, type Target, upstreamTarget, versionTarget } from '../../core/job.ts';
import type { JobStore } from '../../core/job-store.ts';
import { quote } from '../../core/text.ts';
import type { Gateway } from '../gateway.ts';
import { parsePrefer } from '../http/headers.ts';
import { jsonReply, originOf } from '../http/reply.ts';
import { type Details, header, idIn, RouteGroup } from '../openapi/route-group.ts';

const POLL_MS = 100;
const vanished: ReloadOutcome = {
  status: 'failed',
  error: 'It stopped, or lost Redis, before it had reloaded.',
};

export const hostReloadOf = (host: string, { status, error, warnings = [], models = {} }: ReloadOutcome) => ({
  host,
  status,
  error: error ?? null,
  warnings,
  models,
});

const gatewayReloadOf = (id: string, { status, error }: ReloadOutcome) => ({
  gateway: id.slice(GATEWAY_PREFIX.length),
  status,
  error: error ?? null,
});

function describeReload(id: string, outcomes: [string, ReloadOutcome][]) {
  const isGateway = ([name]: [string, ReloadOutcome]) => name.startsWith(GATEWAY_PREFIX);
  const worst = (['reloading', 'failed'] as const).find((status) =>
    outcomes.some(([, outcome]) => outcome.status === status),
  );
  return {
    id,
    status: worst ?? ('succeeded' as const),
    hosts: outcomes.filter((each) => !isGateway(each)).map((each) => hostReloadOf(...each)),
    gateways: outcomes.filter(isGateway).map((each) => gatewayReloadOf(...each)),
  };
}

async function readReload(store: JobStore, id: string) {
  // In this order, so that a host which reports and then stops is not taken to have stopped first.
  const [{ hosts }, gateways] = await Promise.all([store.catalogue(0), store.admin.gateways()]);
  const live = [...hosts.map((host) => host.id), ...gateways];
  const outcomes = isJobId(id) ? await store.admin.readReload(id) : undefined;
  if (!outcomes)
    throw new SluiceError('not_found', `There is no reload ${quote(id)}. Each is kept for a day.`);
  return describeReload(
    id,
    Object.entries(outcomes).map(([name, outcome]) => [
      name,
      outcome.status === 'reloading' && !live.includes(name) ? vanished : outcome,
    ]),
  );
}

async function awaitReload(c: Context, gateway: Gateway, id: string) {
  const { waitMs = 0 } = parsePrefer(c.req.header('prefer'));
  const giveUpAt = Date.now() + Math.min(waitMs, gateway.config.server.max_wait);
  for (;;) {
    const reload = await readReload(gateway.store(c), id);
    if (reload.status !== 'reloading' || Date.now() >= giveUpAt || gateway.isDraining()) return reload;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

async function reload(c: Context, gateway: Gateway): Promise<Response> {
  // So that this gateway's next request meets the new keys, even if Redis is away.
  gateway.reloadKeys?.();
  const store = gateway.store(c);
  const [{ hosts }, gatewayIds] = await Promise.all([store.catalogue(0), store.admin.gateways()]);
  const asked = [...hosts.map(({ id }) => id), ...gatewayIds];
  const id = await store.admin.requestReload(asked);
  const begun = describeReload(
    id,
    asked.map((name) => [name, { status: 'reloading' }]),
  );
  if (asked.length === 0) return jsonReply({ ...begun, status: 'reloading' }, 202);
  const location = `${originOf(c, gateway)}/v1/admin/reloads/${id}`;
  const isAwaited = parsePrefer(c.req.header('prefer')).waitMs !== undefined;
  const outcome = isAwaited ? await awaitReload(c, gateway, id) : begun;
  return jsonReply(outcome, outcome.status === 'reloading' ? 202 : 200, { location });
}

/** The target that the path names, whether it exists, and whether a live worker offers it. */
function subjectOf(c: Context, { models, upstreams, hosts }: Catalogue, withJobs: Target[]) {
  const { model: named, version, upstream = '' } = c.req.param();
  const model = named && (findByName(models, named)?.name ?? named);
  if (model && version) {
    const target = versionTarget(model, version);
    const isOffered = versionHealth(hosts, { name: model, version }).state !== 'offline';
    return { target, exists: isOffered || withJobs.includes(target), isOffered };
  }
  if (model) {
    const isOffered = reportsOn(hosts, model).length > 0;
    return { target: modelTarget(model), exists: models.some(({ name }) => name === model), isOffered };
  }
  const isOffered = hosts.some((host) => host.upstreams.includes(upstream));
  return {
    target: upstreamTarget(upstream),
    exists: upstreams.some(({ name }) => name === upstream),
    isOffered,
  };
}

async function forget(c: Context, store: JobStore): Promise<Response> {
  const [catalogue, { backlogs }] = await Promise.all([store.catalogue(0), store.overview()]);
  const { target, exists, isOffered } = subjectOf(
    c,
    catalogue,
    backlogs.map((backlog) => backlog.target),
  );
  if (!exists)
    throw new SluiceError('not_found', `There is no ${quote(target)} to forget. /v1/status lists them.`);
  if (isOffered) {
    throw new SluiceError(
      'conflict',
      `A live worker offers ${quote(target)}. Remove it from that worker's settings, and reload.`,
    );
  }
  await store.admin.forget(target);
  // This gateway stops accepting jobs for it at once.
  await store.catalogue(0);
  return new Response(null, { status: 204 });
}

const waiting = z.object({
  Prefer: header('`wait` holds the reply until every host and gateway has an outcome.'),
});
const reloading: Details = { headers: waiting, replies: { 200: 'reload', 202: 'reload' } };
const forgettable = ['models/:model', 'models/:model/versions/:version', 'upstreams/:upstream'];

export function adminRoutes(gateway: Gateway): RouteGroup {
  return new RouteGroup(gateway, 'Operations', { needs: 'admin' })
    .add('POST /v1/admin/reload', 'Have hosts and gateways read their settings again', reloading, (c) =>
      reload(c, gateway),
    )
    .json(
      'GET /v1/admin/reloads/:id',
      "A reload's outcome on each host",
      { headers: waiting, reply: 'reload' },
      (c) => awaitReload(c, gateway, idIn(c)),
    )
    .add(
      forgettable.map((path) => `DELETE /v1/admin/${path}`),
      'Forget what no live worker offers, and fail its jobs',
      { replies: { 204: {} } },
      (c) => forget(c, gateway.store(c)),
    );
}
