import { readFileSync } from 'node:fs';

/** Prints `[what, figure, target?, held?]` rows, and says whether every target held. */
export function report(rows) {
  const shown = rows.map(([what, figure, target = '', held]) => [
    what,
    typeof figure === 'number'
      ? figure.toLocaleString('en', { maximumSignificantDigits: figure < 1000 ? 3 : 6 })
      : figure,
    target && `${held ? 'held' : 'MISSED'}: ${target}`,
  ]);
  const widths = [0, 1].map((column) => Math.max(...shown.map((row) => row[column].length)));
  for (const [what, figure, verdict] of shown) {
    console.log(`${what.padEnd(widths[0])}  ${figure.padStart(widths[1])}  ${verdict}`.trimEnd());
  }
  return rows.every(([, , target, held]) => !target || held);
}

/** Proportional set size, which counts shared pages once. */
export const memoryMiBOf = (pid) =>
  Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]) / 1024;
