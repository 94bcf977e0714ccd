// What workers publish in Redis, and what a gateway concludes from it without loading a model.
import type { Agreement } from './agreement.ts';
import type { ModelSettings, TaskName } from './config/models.ts';
import type { Json } from './json.ts';
import type { StageTotals } from './stages.ts';
import type { Signature } from './tensor/tensor.ts';

/** Learnt by loading a model. */
export interface ModelFacts {
  /** Only a load shows that a Python model takes tensors. */
  task: TaskName | 'custom';
  signature: Signature;
  example: Json;
  /** Rows in the largest batch; 1 when it runs unbatched. */
  maxBatch: number;
  unbatchedBecause?: string;
  loadMs: number;
}

/** Outlives the workers, so that jobs are checked and accepted while none is up. */
export interface ModelEntry {
  name: string;
  /** 64 hex digits, over the name, the files and the settings that shape an answer. */
  version: string;
  /** Null until the files have been read. `custom` is the user's own code, with an input only it can check. */
  task: TaskName | 'custom' | null;
  facts?: ModelFacts;
  /** Both are set when it runs at a lower precision than its files have. */
  precision?: ModelSettings['precision'];
  agreement?: Agreement;
}

export interface UpstreamEntry {
  name: string;
  /** As configured, such as "20/s". */
  limits: string[];
  concurrency?: number;
}

export interface DeathReport {
  at: number;
  /** Such as "engine", "consumer" or "relay". */
  process: string;
  model?: string;
  slice?: string;
  phase: 'starting' | 'loading' | 'running' | 'idle';
  exitCode: number | null;
  signal: string | null;
  cause: string;
  fix: string;
  peakMemoryBytes?: number;
  memoryLimitBytes?: number;
  stderr: string[];
}

/** `idle`: sound as far as is known, and loaded when jobs come. `offline`: no live worker offers it. */
export type ModelState = 'ready' | 'idle' | 'loading' | 'failed' | 'offline';

export interface SliceStatus {
  id: string;
  pid: number | null;
  cores: number[];
  pinned: boolean;
  devices: string[];
  /** Its consumer is running, and has just reached Redis. */
  live: boolean;
  /** Resident now. */
  models: string[];
  /** The share of the last tick that an engine was running. */
  busy: number;
  /** Where the time of its latest jobs went, by model. */
  recent: Record<string, StageTotals>;
}

/** One supervisor's report. It lapses after `limits.presenceMs`. */
export interface HostStatus {
  id: string;
  slices: SliceStatus[];
  /** `error` beside a state other than `failed` is a new version that was turned down. */
  models: Record<string, { state: ModelState; error?: string }>;
  /** Upstreams that a live relay worker on this host serves. */
  upstreams: string[];
  /** Names of the API keys whose webhooks this host can sign. */
  signsFor: string[];
  deaths: DeathReport[];
}

export interface Catalogue {
  models: ModelEntry[];
  upstreams: UpstreamEntry[];
  hosts: HostStatus[];
}

const bestFirst: ModelState[] = ['ready', 'idle', 'loading', 'failed', 'offline'];

/** The best of several states: one sound copy is enough to serve. */
export function bestState(states: readonly ModelState[]): ModelState {
  return bestFirst.find((state) => states.includes(state)) ?? 'offline';
}

export function modelHealth(
  hosts: readonly HostStatus[],
  name: string,
): { state: ModelState; error?: string } {
  const reports = hosts.flatMap(({ models }) => (Object.hasOwn(models, name) ? (models[name] ?? []) : []));
  return {
    state: bestState(reports.map(({ state }) => state)),
    error: reports.find(({ error }) => error)?.error,
  };
}

export const canServe = (state: ModelState): boolean => state === 'ready' || state === 'idle';
