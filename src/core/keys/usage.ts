// Calls and tokens by key, target, model and day.
import type { Target } from '../job.ts';
import type { KeyLimit } from './limits.ts';

export const DAY_MS = 86_400_000;

export const USAGE = {
  /** As in queue/scripts/keys/usage.lua. */
  daysKept: 90,
  daysByDefault: 30,
  /** About 20 MB of JSON. */
  rowsMax: 100_000,
  /** Stands for a name that is not fit to be kept, and for all that come after a key's first 200 of the day. */
  otherModels: '(other)',
} as const;

export type Measures = Record<
  'calls' | 'failed' | 'input_tokens' | 'output_tokens' | 'estimated_tokens',
  number
>;

export interface UsageRow {
  /** Days since the epoch, in UTC. */
  day: number;
  owner: string;
  target: Target;
  /** The one that a relayed call named, or empty. */
  model: string;
  measures: Measures;
}

export interface UsageQuery {
  days: number[];
  /** By default, every key. */
  owner?: string;
  keeps(row: UsageRow): boolean;
}

export interface UsageReader {
  rows(query: UsageQuery): Promise<UsageRow[]>;
  /** How much of each limit is used or reserved. */
  spent(limits: { owner: string; limit: KeyLimit }[], nowMs: number): Promise<number[]>;
}

export const dayOf = (ms: number): number => Math.floor(ms / DAY_MS);
export const dateOf = (day: number): string => new Date(day * DAY_MS).toISOString().slice(0, 10);

/** A model's name is the caller's own text, and becomes part of a field in Redis. */
export const usageModelOf = (named: string): string =>
  /^\w[\w.:/@+ -]{0,255}$/.test(named) ? named : USAGE.otherModels;
