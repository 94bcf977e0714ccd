export const agreementMeasures = ['cosine', 'rank', 'label', 'value'] as const;

/** How closely a model at a lower precision follows the original, from 0 to 1, on inputs it was not fitted to. */
export interface Agreement {
  /**
   * The cosine of embeddings, the share of pairs of documents in the same order, whether the best
   * label is the same, or one minus the relative error of the outputs.
   */
  measure: (typeof agreementMeasures)[number];
  mean: number;
  least: number;
  samples: number;
}

export function describeAgreement({ measure, mean, least, samples }: Agreement): string {
  const figures = measure === 'label' ? mean : `${mean} on average and ${least} at least`;
  return `${measure} agreement ${figures}, on ${samples} sample input${samples === 1 ? '' : 's'}`;
}
