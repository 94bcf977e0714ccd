// An NLI model as a classifier: a label scores by how far the text entails a sentence about it.
import { softmax, toScore } from '../labels.ts';

/** The places of two of the model's logits. */
interface Entailment {
  yes: number;
  no: number;
}

export function findEntailment(labels: Record<string, string>): Entailment | undefined {
  const placeOf = (pattern: RegExp) => Object.keys(labels).find((id) => pattern.test(labels[id] ?? ''));
  const yes = placeOf(/^entail/i);
  if (yes === undefined) return undefined;
  const no = placeOf(/^contradict/i) ?? (yes === '0' ? Object.keys(labels).length - 1 : 0);
  return { yes: Number(yes), no: Number(no) };
}

/** `rows` has each label's logits. Labels compete, unless several may hold or there is only one. */
export function rankCandidates(
  rows: Float32Array[],
  { yes, no }: Entailment,
  { labels, multiLabel }: { labels: string[]; multiLabel: boolean },
): { label: string; score: number }[] {
  const scores =
    multiLabel || labels.length === 1
      ? rows.map((row) => softmax([row[yes] ?? 0, row[no] ?? 0])[0] ?? 0)
      : softmax(rows.map((row) => row[yes] ?? 0));
  return labels
    .map((label, index) => ({ label, score: toScore(scores[index] ?? 0) }))
    .sort((a, b) => b.score - a.score);
}
