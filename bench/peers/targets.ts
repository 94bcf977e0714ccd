// Each target is a bound on Sluice's figure, divided by that of the best of its rivals if it has any.
import { BARE } from './contests.ts';
import { P99_MS_MAX } from './ladder.ts';
import { SERVERS } from './servers.ts';

const peers = SERVERS.filter(({ isPeer }) => isPeer).map(({ id }) => id);

export const ROWS = {
  mixed: { title: 'MiniLM, mixed text', unit: 'req/s' },
  short: { title: 'MiniLM, 16 tokens', unit: 'req/s' },
  rate: { title: `Mixed text, highest arrival rate with p99 under ${P99_MS_MAX} ms`, unit: 'req/s' },
  int8: { title: 'MiniLM int8, mixed text', unit: 'req/s' },
  cosineMean: { title: 'int8 against fp32, mean', unit: 'cosine' },
  cosineLeast: { title: 'int8 against fp32, least', unit: 'cosine' },
  cosineAlone: { title: 'int8 alone against under load, least', unit: 'cosine' },
  slow: { title: 'A model that takes about 11 ms, 64 callers', unit: 'req/s' },
  tiny: { title: 'Tiny model, 64 callers', unit: 'req/s' },
  lone: { title: 'Tiny model, one caller, p50', unit: 'ms' },
  resnet: { title: 'ResNet-50, 602 kB binary tensors', unit: 'req/s' },
  polled: { title: 'Polled jobs, submit to stored result', unit: 'jobs/s' },
  memory: { title: 'Idle memory, PSS', unit: 'MiB' },
  start: { title: 'Warm start to first answer', unit: 's' },
};

export const TARGETS = [
  { row: 'tiny', rivals: ['triton'], atLeast: 1 },
  { row: 'tiny', rivals: ['mosec'], atLeast: 0.8 },
  { row: 'lone', rivals: peers, atMost: 2 },
  { row: 'mixed', rivals: peers, atLeast: 1.1 },
  { row: 'short', rivals: peers, atLeast: 1 },
  { row: 'slow', rivals: [BARE.id], atLeast: 0.92 },
  { row: 'rate', rivals: peers, atLeast: 1 },
  { row: 'int8', rivals: peers, rivalRow: 'mixed', atLeast: 1.9 },
  { row: 'int8', rivals: peers, atLeast: 1 },
  { row: 'cosineMean', atLeast: 0.998 },
  { row: 'cosineLeast', atLeast: 0.99 },
  { row: 'cosineAlone', atLeast: 0.9999 },
  { row: 'memory', rivals: ['triton'], atMost: 1.15 },
];

/** Undefined unless Sluice was measured, and a rival if it has any. `figureOf(row, id)` gives a figure. */
export function judge({ row, rivals, rivalRow = row, atLeast, atMost }, figureOf) {
  const ours = figureOf(row, 'sluice');
  if (ours === undefined) return undefined;
  const bound = atMost ? `≤ ${atMost}` : `≥ ${atLeast}`;
  const holds = (value) => value <= atMost || value >= atLeast;
  if (!rivals) return { row, ours, bound, held: holds(ours), absent: [] };

  const theirFigure = (id) => figureOf(rivalRow, id);
  const measured = rivals.filter((id) => theirFigure(id) !== undefined);
  if (measured.length === 0) return undefined;
  const rival = measured.toSorted((a, b) => theirFigure(a) - theirFigure(b)).at(atMost ? 0 : -1);
  const theirs = theirFigure(rival);
  const ratio = ours / theirs;
  const absent = rivals.filter((id) => !measured.includes(id));
  return { row, ours, rival, rivalRow, theirs, ratio, bound, held: holds(ratio), absent };
}
