import { type Refusal, refusalError } from '../../core/admission.ts';
import type { QueueSettings } from '../../core/config/redis.ts';
import { SluiceError } from '../../core/errors.ts';
import type { Job } from '../../core/job.ts';
import type { KeyLimits, NewJob, RateStatus, Submission } from '../../core/job-store.ts';
import { limits } from '../../core/limits.ts';
import { GroupWriter } from '../redis/group-writer.ts';
import type { RedisLink, ScriptReply } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import admitSource from './admit.lua';
import { jobOf, type NewRecord, type View } from './record.ts';

interface Entry extends Pick<NewJob, 'timeoutMs' | 'idempotency'> {
  record: NewRecord;
  allowance: KeyLimits;
}
type Accepted = Pick<Job, 'position' | 'estimatedWaitMs'> & { delayMs?: number; quota?: RateStatus };
type Decision = Accepted | { replayed: View } | { reused: true } | Refusal;
type Result = { now: number; outcomes: Decision[] };

const admit = new Script<{ maxBytes: number; jobs: Entry[]; collected: string[] }, Result>(admitSource);

/** Writes new jobs, in groups. */
export class Admission {
  readonly #writer: GroupWriter<[Entry, payload: Uint8Array], [Decision, ScriptReply<Result>]>;

  constructor(
    link: RedisLink,
    readonly settings: QueueSettings,
    takeCollected: () => string[],
  ) {
    this.#writer = new GroupWriter(async (items) => {
      const jobs = items.map(([entry]) => entry);
      const request = { maxBytes: settings.max_bytes, jobs, collected: takeCollected() };
      const reply = await link.run(
        admit,
        request,
        items.map(([, payload]) => payload),
      );
      return reply.result.outcomes.map((outcome) => [outcome, reply]);
    });
  }

  /** `channel` hears when the job ends. A repeated idempotency key gives the first job, under its own id. */
  async admit(id: string, job: NewJob, channel?: string): Promise<Submission> {
    const { target, owner, priority, rows, spec, payload, pollable, allowance, timeoutMs, idempotency } = job;
    const echo = pollable && spec.format === 'json' && payload.length <= limits.echoBytesMax;
    const record: NewRecord = {
      id,
      target,
      owner,
      priority,
      rows,
      spec: JSON.stringify(spec),
      keepMs: pollable ? Math.ceil(this.settings.keep_results) : limits.uncollectedMs,
      attemptsMax: limits.attemptsMax,
      pollable: pollable || undefined,
      echo: echo || undefined,
      webhook: spec.webhook && new URL(spec.webhook.url).origin,
      watchers: channel === undefined ? undefined : [channel],
    };
    const entry = { record, allowance, timeoutMs: timeoutMs && Math.ceil(timeoutMs), idempotency };
    const [outcome, reply] = await this.#writer.add([entry, payload], payload.length);
    if ('refused' in outcome) throw refusalError(outcome, owner);
    if ('reused' in outcome) {
      const message = 'This Idempotency-Key was already used for a different request. Send a new key.';
      throw new SluiceError('idempotency_key_reused', message, { field: 'Idempotency-Key' });
    }
    if ('replayed' in outcome) return { job: jobOf(outcome.replayed, reply.attached) };
    const { now } = reply.result;
    const stored: Job = {
      id,
      target,
      owner,
      priority,
      spec,
      state: 'queued',
      createdAt: now,
      startAt: now + (outcome.delayMs ?? 0),
      deadline: entry.timeoutMs && now + entry.timeoutMs,
      attempts: 0,
      position: outcome.position,
      estimatedWaitMs: outcome.estimatedWaitMs,
      input: echo ? payload : undefined,
    };
    return { job: stored, quota: outcome.quota };
  }
}
