// How closely a quantised model's answers follow the original's, and whether that is close enough. No I/O.
import type { Agreement } from '../../../../src/core/agreement.ts';
import type { ResolvedModel } from '../../../../src/core/resolved-model.ts';
import { fromHalf } from '../../../../src/core/tensor/floats.ts';
import { stringsOf, type Tensor, type Tensors, valuesOf } from '../../../../src/core/tensor/tensor.ts';

/** The outputs for each group of inputs. */
export type Answers = Tensors[][];

/** Sound models score well above these, and saturated or badly scaled ones well below. */
export const AGREEMENT_MIN: Record<Agreement['measure'], Pick<Agreement, 'mean' | 'least'>> = {
  cosine: { mean: 0.99, least: 0.95 },
  rank: { mean: 0.9, least: 0.7 },
  label: { mean: 0.85, least: 0 },
  value: { mean: 0.9, least: 0.7 },
};

const isFloat = ({ type }: Tensor) => type.startsWith('float');
const dot = (a: number[], b: number[]) => a.reduce((sum, value, at) => sum + value * (b[at] ?? 0), 0);
const norm = (values: number[]) => Math.sqrt(dot(values, values));
const share = (facts: boolean[]) => (facts.length > 0 ? facts.filter(Boolean).length / facts.length : 1);
const indexOfLargest = (values: number[]) => values.indexOf(Math.max(...values));

function numbersOf(tensor: Tensor | undefined): number[] {
  if (!tensor || tensor.type === 'string') return [];
  const values = Array.from(valuesOf(tensor.type, tensor) as ArrayLike<number | bigint>, Number);
  return tensor.type === 'float16' ? values.map(fromHalf) : values;
}

/** A text task's one result: its embedding or its logits. */
const resultOf = (outputs: Tensors = {}) => numbersOf(outputs.logits ?? Object.values(outputs)[0]);

function cosine(a: number[], b: number[]): number {
  return String(a) === String(b) ? 1 : dot(a, b) / (norm(a) * norm(b));
}

/** The share of pairs that are in the same order. */
function rankAgreement(a: number[], b: number[]): number {
  const order = (scores: number[], i: number, j: number) => Math.sign((scores[i] ?? 0) - (scores[j] ?? 0));
  return share(a.flatMap((_, i) => a.slice(0, i).map((_, j) => order(a, i, j) === order(b, i, j))));
}

/** One minus the relative error of floats, and the share that are equal of anything else. */
function valueAgreement(original: Tensor, quantised: Tensor | undefined, usualNorm: number): number {
  if (!quantised || String(original.shape) !== String(quantised.shape)) return 0;
  if (!isFloat(original)) {
    const [a = [], b = []] = [original, quantised].map((tensor) =>
      tensor.type === 'string' ? stringsOf(tensor) : numbersOf(tensor),
    );
    return share(a.map((value, at) => value === b[at]));
  }
  const [a, b] = [numbersOf(original), numbersOf(quantised)];
  const error = norm(a.map((value, at) => (Object.is(value, b[at]) ? 0 : value - (b[at] ?? 0))));
  // An answer that happens to be near zero is judged by the size of the others.
  return error === 0 ? 1 : 1 - error / Math.max(finiteNorm(original), usualNorm);
}

const finiteNorm = (tensor: Tensor | undefined) => norm(numbersOf(tensor).filter(Number.isFinite));

function chooseMeasure(task: ResolvedModel['task'], [first = []]: Answers): Agreement['measure'] {
  if (task === 'embedding') return 'cosine';
  if (task === 'rerank') return 'rank';
  return task === 'text-classification' && resultOf(first[0]).length > 1 ? 'label' : 'value';
}

export function measureAgreement(
  task: ResolvedModel['task'],
  original: Answers,
  quantised: Answers,
): Agreement {
  const usualNorm = (name: string) =>
    original.map(([outputs]) => finiteNorm(outputs?.[name])).sort((a, b) => a - b)[original.length >> 1] ?? 0;
  const scorers: Record<Agreement['measure'], (a: Tensors[], b: Tensors[]) => number> = {
    cosine: ([a], [b]) => cosine(resultOf(a), resultOf(b)),
    rank: (a, b) => rankAgreement(a.flatMap(resultOf), b.flatMap(resultOf)),
    label: ([a], [b]) => Number(indexOfLargest(resultOf(a)) === indexOfLargest(resultOf(b))),
    value: ([a = {}], [b = {}]) =>
      Math.min(
        ...Object.entries(a).map(([name, tensor]) => valueAgreement(tensor, b[name], usualNorm(name))),
      ),
  };
  const measure = chooseMeasure(task, original);
  // NaN counts as no agreement.
  const scores = original.map((group, at) => Math.max(0, scorers[measure](group, quantised[at] ?? [])) || 0);
  const rounded = (score: number) => Math.round(score * 1e4) / 1e4;
  return {
    measure,
    mean: rounded(scores.reduce((sum, score) => sum + score, 0) / scores.length),
    least: rounded(Math.min(...scores)),
    samples: original.flat().length,
  };
}

export function isCloseEnough({ measure, mean, least }: Agreement): boolean {
  return mean >= AGREEMENT_MIN[measure].mean && least >= AGREEMENT_MIN[measure].least;
}
