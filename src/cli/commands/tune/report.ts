// The table, and the settings to paste.
import { counted, formatDuration } from '../../../core/text.ts';
import { formatTable, printableLines } from '../../terminal.ts';
import { type Comparison, describeComparison } from './precision.ts';
import type { Entry, Standing } from './ranking.ts';
import type { Split } from './splits.ts';

export const nameOf = ({ count, each, unit }: Split): string => `${count} × ${counted(each, unit)}`;

const figure = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const percent = (share: number) => `${Math.round(share * 100)}%`;

function verdictOf([best, next]: Standing[], targetMs: number | undefined): string[] {
  if (!best) return ['No split could serve the model.'];
  const { split } = best.entry;
  if (targetMs && !best.meetsTarget) {
    return [
      `No split keeps p99 within ${formatDuration(targetMs)}. With one caller, ${nameOf(split)} is nearest, at ${figure(best.p99)} ms.`,
    ];
  }
  const isClose =
    next?.meetsTarget && 1 - next.perSecond / best.perSecond < Math.max(best.spread, next.spread);
  return [
    ...(isClose
      ? [
          `The lead over ${nameOf(next.entry.split)} is within the noise. A quiet machine or a longer --duration tells them apart.`,
        ]
      : []),
    `${nameOf(split)} is best. In sluice.toml:`,
    '',
    '[slices]',
    `count = ${split.count}`,
    `${split.unit}s_each = ${split.each}`,
  ];
}

export function describeResults(
  entries: Entry[],
  standings: Standing[],
  targetMs: number | undefined,
  comparison?: Comparison,
): string {
  const table = formatTable([
    ['SPLIT', 'REQUESTS/S', 'P50 MS', 'P99 MS', 'CALLERS', 'ROUNDS', 'SPREAD'],
    ...standings.map(({ entry: { split, rounds }, perSecond, p50, p99, callers, spread, meetsTarget }) => [
      nameOf(split),
      figure(perSecond),
      figure(p50),
      `${figure(p99)}${meetsTarget ? '' : ' (over)'}`,
      callers,
      rounds.length,
      rounds.length > 1 ? percent(spread) : '-',
    ]),
  ]);
  const failures = entries.flatMap(({ split, failure }) =>
    failure ? printableLines(`${nameOf(split)} failed: ${failure}`, '  ') : [],
  );
  return [
    ...(standings.length > 0 ? table : []),
    ...failures,
    ...(comparison ? ['', ...describeComparison(comparison)] : []),
    '',
    ...verdictOf(standings, targetMs),
  ].join('\n');
}
