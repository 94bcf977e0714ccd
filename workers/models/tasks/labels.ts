// From a classifier's logits to labels with scores, as transformers' pipelines give them.
import { z } from 'zod';
import { shortenFloat32 } from '../../../src/core/tensor/floats.ts';
import { readModelJson } from '../model-files.ts';
import { sigmoid } from './activation.ts';

export type Labeller = (logits: Float32Array) => { label: string; score: number }[];

const classifierConfig = z.object({
  id2label: z.record(z.string(), z.coerce.string()).nullish(),
  problem_type: z.string().nullish(),
});

function scorerOf(logits: Float32Array, problem: string | null | undefined): (logit: number) => number {
  if (problem === 'regression') return (logit) => logit;
  if (problem === 'multi_label_classification' || logits.length === 1) return sigmoid;
  const largest = logits.reduce((a, b) => Math.max(a, b));
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit - largest), 0);
  return (logit) => Math.exp(logit - largest) / total;
}

/** The best `count` labels, best first. */
export async function loadLabeller(folders: string[], count = Infinity): Promise<Labeller> {
  const config = await readModelJson(folders, 'config.json', classifierConfig);
  return (logits) => {
    const score = scorerOf(logits, config?.problem_type);
    return Array.from(logits, (logit, index) => ({ logit, index }))
      .sort((a, b) => b.logit - a.logit)
      .slice(0, count)
      .map(({ logit, index }) => ({
        label: config?.id2label?.[index] ?? `LABEL_${index}`,
        score: shortenFloat32(Math.fround(score(logit))),
      }));
  };
}
