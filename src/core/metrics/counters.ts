// The names of the shared counters that metrics are made from: `what|subject`.
import type { DeathReport } from '../catalogue.ts';

export type Totals = Readonly<Record<string, number>>;

export const totalOf = (totals: Totals, what: string, subject: string): number =>
  totals[`${what}|${subject}`] ?? 0;

export const deathCounter = ({ process, model = '' }: Pick<DeathReport, 'process' | 'model'>): string =>
  `deaths|${process}|${model}`;
