// What int8 gains in speed and costs in agreement, on the best split.
import { type Agreement, describeAgreement } from '../../../core/agreement.ts';
import type { ModelSettings } from '../../../core/config/models.ts';
import { LoadFailure } from '../../private-service.ts';
import { printableLines } from '../../terminal.ts';
import { type Figures, percentile } from './measure.ts';

export type Measured = Figures & { agreement: Agreement | null };
export type Comparison = { gain: number; agreement: Agreement } | { failure: string };

/** It takes the two in turn, so that a slow minute does not fall on one of them alone. */
export async function comparePrecisions(
  rounds: number,
  measureAt: (precision: ModelSettings['precision']) => Promise<Measured>,
): Promise<Comparison | undefined> {
  const gains: number[] = [];
  let agreement: Agreement | null = null;
  try {
    while (gains.length < rounds) {
      const int8 = await measureAt('int8');
      gains.push(int8.perSecond / (await measureAt(undefined)).perSecond);
      agreement = int8.agreement;
    }
  } catch (error) {
    if (error instanceof LoadFailure) return { failure: error.message };
    throw error;
  }
  return agreement ? { gain: percentile(gains, 0.5), agreement } : undefined;
}

export function describeComparison(comparison: Comparison): string[] {
  if ('failure' in comparison)
    return [printableLines(`int8 could not be compared: ${comparison.failure}`, '  ')];
  const { gain, agreement } = comparison;
  return [
    `With precision = "int8" it serves ${gain.toFixed(2)} × as many requests a second as without.`,
    `The cost: ${describeAgreement(agreement)}.`,
  ];
}
