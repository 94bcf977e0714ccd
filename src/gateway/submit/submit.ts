// The one path by which every protocol creates a job.
import type { Context } from 'hono';
import { refusalOfUrl } from '../../core/address.ts';
import { sha256Hex } from '../../core/bytes.ts';
import { signingSettingOf } from '../../core/config/keys.ts';
import { SluiceError } from '../../core/errors.ts';
import { isFinal, type Job, type JobSpec, type Priority, type Target } from '../../core/job.ts';
import type { JobStore, NewJob, Wait } from '../../core/job-store.ts';
import { limits } from '../../core/limits.ts';
import { formatDuration } from '../../core/text.ts';
import type { Caller } from '../http/auth.ts';
import type { Gateway } from '../gateway.ts';
import { cancelAfterMsOf, idempotencyKeyOf, jobHeaders, rateLimitHeaders, tracingOf } from '../http/headers.ts';
import { originOf, type ReplyHeaders } from '../http/reply.ts';

export interface Order {
  caller: Caller;
  target: Target;
  spec: Pick<JobSpec, 'format' | 'reply' | 'version' | 'pinned'>;
  payload: Uint8Array;
  rows: number;
  /** False if the caller can have the result only by waiting for it. */
  pollable: boolean;
  /** How long to hold the caller; `server.max_wait` caps it. */
  waitMs?: number;
  /** By default, high if the caller waits. */
  priority?: Priority;
  /** A deadline from the protocol's own field. `Cancel-After` is read here. */
  timeoutMs?: number;
  webhook?: string;
  /** What makes two requests the same under one `Idempotency-Key`, if not the whole payload. */
  identity?: Uint8Array;
  onChunk?: Wait['onChunk'];
}

export interface Submitted {
  job: Job;
  /** To go on the reply. */
  headers: ReplyHeaders;
}

/** A synchronous job outlives its wait by this much only if its gateway has died. */
const ORPHAN_GRACE_MS = 2000;

export function waitOf(c: Context, gateway: Gateway, waitMs: number | undefined): Wait | undefined {
  if (waitMs === undefined) return undefined;
  return {
    timeoutMs: Math.min(waitMs, gateway.config.server.max_wait),
    onHangUp: (stop) => gateway.platform.onHangUp(c, stop),
  };
}

async function lackOfSecret(store: JobStore, owner: string): Promise<string | null> {
  const { hosts } = await store.catalogue(limits.tickMs);
  if (hosts.length === 0 || hosts.some(({ signsFor }) => signsFor.includes(owner))) return null;
  return `no worker has a secret to sign it with. Set ${signingSettingOf(owner)}.`;
}

async function webhookOf(
  c: Context,
  gateway: Gateway,
  owner: string,
  url: string,
): Promise<JobSpec['webhook']> {
  const refusal =
    refusalOfUrl(url, gateway.config.webhooks.allow) ?? (await lackOfSecret(gateway.store(c), owner));
  if (refusal) throw new SluiceError('webhook_refused', `webhook: ${refusal}`, { field: 'webhook' });
  return { url: new URL(url).href, origin: originOf(c, gateway) };
}

async function idempotencyOf(key: string, order: Order): Promise<NewJob['idempotency']> {
  const { target, spec, webhook, priority, identity, payload } = order;
  const request = JSON.stringify([
    target,
    spec.format,
    spec.reply,
    spec.pinned && spec.version,
    webhook,
    priority,
  ]);
  return { key: await sha256Hex(key), fingerprint: await sha256Hex(request, identity ?? payload) };
}

/** Resolves with the job as it stands when the wait, if any, is over. */
export async function submit(c: Context, gateway: Gateway, order: Order): Promise<Submitted> {
  const { caller, target, payload, rows } = order;
  const wait = waitOf(c, gateway, order.waitMs);
  if (wait) wait.onChunk = order.onChunk;
  const idempotencyKey = idempotencyKeyOf(c);
  // A caller who may retry with the same key must find the job still there.
  const pollable = order.pollable || idempotencyKey !== undefined;
  const patienceMs = pollable || !wait ? Number.POSITIVE_INFINITY : wait.timeoutMs;
  const timeoutMs = Math.min(
    cancelAfterMsOf(c) ?? Infinity,
    order.timeoutMs ?? Infinity,
    patienceMs + ORPHAN_GRACE_MS,
  );
  const webhook =
    order.webhook === undefined ? undefined : await webhookOf(c, gateway, caller.name, order.webhook);

  const newJob: NewJob = {
    target,
    owner: caller.name,
    allowance: { ...caller.allowance, maxDelayMs: Math.min(caller.allowance.maxDelayMs, patienceMs) },
    priority: order.priority ?? (wait ? 'high' : 'low'),
    pollable,
    spec: Object.assign({ webhook }, order.spec, tracingOf(c)),
    payload,
    rows,
    timeoutMs: Number.isFinite(timeoutMs) ? timeoutMs : undefined,
    idempotency: idempotencyKey === undefined ? undefined : await idempotencyOf(idempotencyKey, order),
  };
  const { job, quota } = await gateway.store(c).submit(newJob, wait);
  return { job, headers: Object.assign(jobHeaders(job), rateLimitHeaders(caller, quota)) };
}

/** The output of a job that its caller waited for, or the error that the caller is owed instead. */
export function outputOf(job: Job, gateway: Gateway): Uint8Array {
  if (job.state === 'succeeded' && job.output) return job.output;
  if (isFinal(job))
    throw new SluiceError(job.report?.code ?? 'canceled', job.report?.error ?? 'The job was canceled.');
  if (gateway.isDraining()) {
    throw new SluiceError(
      'not_ready',
      'This gateway stopped before the result came. Send the request again.',
      { retryAfterMs: 1000 },
    );
  }
  const waited = formatDuration(gateway.config.server.max_wait);
  throw new SluiceError(
    'wait_timeout',
    `No result came within the wait (at most ${waited}, server.max_wait). To wait longer, create a prediction and poll it.`,
    { bound: 'server.max_wait' },
  );
}
