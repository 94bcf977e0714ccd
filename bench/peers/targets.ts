// Each target is a bound on Sluice's figure divided by that of the best of its rivals.
import { BARE } from './contests.ts';
import { P99_MS_MAX } from './ladder.ts';
import { BULLMQ } from './polled.ts';
import { SERVERS } from './servers.ts';

const peers = SERVERS.filter(({ isPeer }) => isPeer).map(({ id }) => id);

export const ROWS = {
  mixed: { title: 'MiniLM, mixed text', unit: 'req/s' },
  short: { title: 'MiniLM, 16 tokens', unit: 'req/s' },
  rate: { title: `Mixed text, highest arrival rate with p99 under ${P99_MS_MAX} ms`, unit: 'req/s' },
  tiny: { title: 'Tiny model, 64 callers', unit: 'req/s' },
  lone: { title: 'Tiny model, one caller, p50', unit: 'ms' },
  resnet: { title: 'ResNet-50, 602 kB binary tensors', unit: 'req/s' },
  polled: { title: 'Polled jobs, submit to stored result', unit: 'jobs/s' },
  memory: { title: 'Idle memory, PSS', unit: 'MiB' },
  start: { title: 'Warm start to first answer', unit: 's' },
};

export const TARGETS = [
  { row: 'mixed', rivals: peers, atLeast: 1.3 },
  { row: 'short', rivals: [BARE.id], atLeast: 0.8 },
  { row: 'short', rivals: peers, atLeast: 1.1 },
  { row: 'rate', rivals: peers, above: 1 },
  { row: 'tiny', rivals: ['bentoml', 'litserve', 'ray'], atLeast: 4 },
  { row: 'tiny', rivals: ['triton', 'mosec'], atLeast: 1 },
  { row: 'lone', rivals: ['bentoml', 'litserve'], atMost: 1 },
  { row: 'resnet', rivals: [BARE.id], atLeast: 0.85 },
  { row: 'polled', rivals: [BULLMQ.id], atLeast: 1 },
  { row: 'memory', rivals: ['bentoml'], atMost: 1.25 },
  { row: 'start', rivals: ['bentoml'], atMost: 1.25 },
];

/** Undefined unless Sluice and a rival were measured. `figureOf(row, id)` gives a figure. */
export function judge({ row, rivals, atLeast, above, atMost }, figureOf) {
  const ours = figureOf(row, 'sluice');
  const measured = rivals.filter((id) => figureOf(row, id) !== undefined);
  if (ours === undefined || measured.length === 0) return undefined;
  const ascending = measured.toSorted((a, b) => figureOf(row, a) - figureOf(row, b));
  const rival = ascending.at(atMost ? 0 : -1);
  const theirs = figureOf(row, rival);
  const ratio = ours / theirs;
  return {
    row,
    ours,
    rival,
    theirs,
    ratio,
    bound: atMost ? `≤ ${atMost}` : above ? `> ${above}` : `≥ ${atLeast}`,
    held: ratio <= atMost || ratio > above || ratio >= atLeast,
    absent: rivals.filter((id) => !measured.includes(id)),
  };
}
