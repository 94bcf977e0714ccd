// From each token's label probabilities to entities, by the rules of transformers' token-classification pipeline.
import type { TaskFields } from '../../../../src/core/input/tasks.ts';
import type { Token } from './offsets.ts';

export type Strategy = NonNullable<TaskFields<'token-classification'>['aggregation_strategy']>;

export interface ScoredToken extends Pick<Token, 'start' | 'end' | 'isSubword'> {
  /** By label. */
  scores: number[];
}

export interface Entity {
  label: string;
  score: number;
  start: number;
  end: number;
}

const mean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;
const largest = (values: number[]) => values.reduce((a, b) => Math.max(a, b));

/** Runs of items, each of which `continues` the one before. */
function runsOf<T>(items: T[], continues: (item: T, previous: T) => boolean): [T, ...T[]][] {
  const runs: [T, ...T[]][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run && continues(item, run.at(-1) ?? run[0])) run.push(item);
    else runs.push([item]);
  }
  return runs;
}

function scoresOfWord(word: [ScoredToken, ...ScoredToken[]], strategy: Strategy): number[] {
  if (strategy === 'average')
    return word[0].scores.map((_, label) => mean(word.map(({ scores }) => scores[label] ?? 0)));
  if (strategy === 'max')
    return word.reduce((a, b) => (largest(b.scores) > largest(a.scores) ? b : a)).scores;
  return word[0].scores;
}

const tagOf = ({ label }: Entity) => label.replace(/^[BI]-/, '');

export function findEntities(
  tokens: ScoredToken[],
  labelOf: (id: number) => string,
  strategy: Strategy,
): Entity[] {
  const joinsWords = strategy !== 'simple' && strategy !== 'none';
  const labelled = runsOf(tokens, ({ isSubword }) => joinsWords && isSubword).map((word) => {
    const scores = scoresOfWord(word, strategy);
    const score = largest(scores);
    return { label: labelOf(scores.indexOf(score)), score, start: word[0].start, end: word.at(-1)?.end ?? 0 };
  });
  if (strategy === 'none') return labelled;
  const continues = (next: Entity, previous: Entity) =>
    !next.label.startsWith('B-') && tagOf(next) === tagOf(previous);
  return runsOf(labelled, continues).map((group) => ({
    label: tagOf(group[0]),
    score: mean(group.map(({ score }) => score)),
    start: group[0].start,
    end: group.at(-1)?.end ?? 0,
  }));
}

/** Where windows found entities that overlap, the longer stays, or else the likelier. */
export function mergeWindows(windows: Entity[][]): Entity[] {
  if (windows.length === 1) return windows.flat();
  const merged: Entity[] = [];
  for (const entity of windows.flat().sort((a, b) => a.start - b.start)) {
    const last = merged.at(-1);
    if (!last || entity.start >= last.end) merged.push(entity);
    else if ((entity.end - entity.start - (last.end - last.start) || entity.score - last.score) > 0) {
      merged[merged.length - 1] = entity;
    }
  }
  return merged;
}
