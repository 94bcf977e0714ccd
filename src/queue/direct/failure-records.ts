import type { QueueSettings } from '../../core/config/redis.ts';
import type { Job } from '../../core/job.ts';
import { limits } from '../../core/limits.ts';
import type { JobRecord } from '../jobs/record.ts';
import { GroupWriter } from '../redis/group-writer.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import recordSource from './record-failures.lua';

interface Failure {
  record: Omit<JobRecord, 'createdAt' | 'startAt' | 'rows' | 'attemptsMax'>;
  ageMs: number;
}

const recordFailures = new Script<{ maxBytes: number; failures: Failure[] }, true>(recordSource);

/** Gives a failed direct call the record that it would have had in Redis. */
export class FailureRecords {
  readonly #writer = new GroupWriter(async (items: [Failure, Uint8Array][]) => {
    const request = { maxBytes: this.settings.max_bytes, failures: items.map(([failure]) => failure) };
    const inputs = items.map(([, input]) => input);
    await this.link.run(recordFailures, request, inputs);
    return items;
  });

  constructor(
    readonly link: RedisLink,
    readonly settings: QueueSettings,
  ) {}

  /** Never rejects, since the caller is owed its own error and not that of Redis. */
  async add({ id, target, owner, priority, spec, report, createdAt }: Job, payload: Uint8Array) {
    const keepsInput = this.settings.keep_inputs && payload.length <= limits.bytesPerWriteMax;
    const record: Failure['record'] = {
      id,
      target,
      owner,
      priority,
      state: 'failed',
      attempts: 0,
      spec: JSON.stringify(spec),
      report: JSON.stringify(report),
      keepMs: Math.ceil(this.settings.keep_results),
      inputBytes: payload.length,
      dropsInput: !keepsInput || undefined,
    };
    const input = keepsInput ? payload : new Uint8Array();
    await this.#writer.add([{ record, ageMs: Date.now() - createdAt }, input], input.length).catch(() => {});
  }
}
