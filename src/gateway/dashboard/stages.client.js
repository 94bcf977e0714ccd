// Where a job's time went, as one bar.
/** @import { Stage } from '../../core/stages.ts' */
import { bar, html, withAttributes } from './dom.client.js';
import { duration } from './format.client.js';

/** @type {[Stage, tone: string][]} */
const tones = [
  ['smoothing', 'slate'],
  ['queue', 'violet'],
  ['prepare', 'amber'],
  ['run', 'water'],
  ['finish', 'rose'],
];

/** @typedef {Partial<Record<Stage, number>>} Seconds */

/** @param {Seconds} seconds */
export const totalOf = (seconds) => tones.reduce((sum, [stage]) => sum + (seconds[stage] ?? 0), 0);

/** @param {Stage} stage @param {Seconds} [seconds] */
const labelOf = (stage, seconds) => (seconds ? `${stage} ${duration(seconds[stage] ?? 0)}` : stage);

/** @param {Seconds} [seconds] */
export const stageLegend = (seconds) =>
  html('div.legend', ...tones.map(([stage, tone]) => html(`span.key.${tone}`, labelOf(stage, seconds))));

/** @param {Seconds} seconds */
export function stageBar(seconds) {
  const total = totalOf(seconds) || 1;
  const title = tones.map(([stage]) => labelOf(stage, seconds)).join(', ');
  const parts = bar(tones.map(([stage, tone]) => [tone, (seconds[stage] ?? 0) / total]));
  return withAttributes(parts, { role: 'img', title });
}
