// What submitting needs from a protocol. It is plain data, so that jobs can be admitted with no HTTP request.
import type { Config } from '../../core/config/config.ts';
import type { KeySettings } from '../../core/config/keys.ts';
import type { JobSpec } from '../../core/job.ts';
import type { JobStore, KeyLimits, Wait } from '../../core/job-store.ts';

export interface Caller extends Pick<KeySettings, 'admin' | 'models' | 'upstreams'> {
  /** The key's name. */
  name: string;
  allowance: KeyLimits;
}

/** Enough to look a model up. */
export interface Access {
  store: JobStore;
  caller: Caller;
}

export interface SubmitContext extends Access, Pick<Wait, 'onHangUp'> {
  config: Config;
  isDraining(): boolean;
  /** The start of the links that the caller is given. */
  origin: string;
  idempotencyKey?: string;
  cancelAfterMs?: number;
  tracing: Pick<JobSpec, 'requestId' | 'traceparent'>;
}
