// What the short commands show to a person. Text from a file or a server never becomes a terminal's command.
import cliProgress from 'cli-progress';
import { stringifyJson } from '../core/json.ts';
import { formatDuration } from '../core/text.ts';

const { Format, SingleBar } = cliProgress;

export const printable = (text: string): string =>
  text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** On one line. The escapes of `printable` are JSON's own. */
export const printJson = (value: unknown): void => console.log(printable(stringifyJson(value)));

/** Keeps the text's line breaks, with `indent` after each. */
export const printableLines = (text: string, indent = ''): string =>
  text.split(/\r?\n/).map(printable).join(`\n${indent}`);

export function formatTable(rows: (string | number)[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  const widthOf = (column: number) => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

const REDRAW_MS = { terminal: 200, log: 30_000 };

/** On standard error: a bar on a terminal, and now and then a line anywhere else. */
export class Progress {
  readonly #bar = new SingleBar({
    format: (options, { progress }) => this.#describe(Format.BarFormat(progress, options)),
    barsize: 24,
    fps: 1000 / REDRAW_MS.terminal,
    forceRedraw: true,
    linewrap: true,
    clearOnComplete: true,
    noTTYOutput: true,
    notTTYSchedule: REDRAW_MS.log,
  });
  #first: { share: number; at: number } | undefined;
  #share: number | undefined;
  #label = '';
  #updatedAt = 0;
  readonly #begin = setTimeout(
    () => this.#bar.start(1, this.#share ?? 0),
    process.stderr.isTTY ? REDRAW_MS.terminal : REDRAW_MS.log,
  );

  /** `share` runs from 0 to 1. Without it, only the label shows. */
  update(label: string, share?: number): void {
    this.#label = label;
    this.#share = share;
    if (share === undefined) return;
    this.#updatedAt = performance.now();
    this.#first ??= { share, at: this.#updatedAt };
    this.#bar.update(share);
  }

  /** A line that stays, above the bar. */
  say(line: string): void {
    console.error(`${process.stderr.isTTY ? '\r\x1b[K' : ''}${printable(line)}`);
  }

  stop(): void {
    clearTimeout(this.#begin);
    this.#bar.stop();
  }

  #describe(bar: string): string {
    const [share, first] = [this.#share, this.#first];
    if (share === undefined || !first) return this.#label;
    const leftMs = ((this.#updatedAt - first.at) * (1 - share)) / (share - first.share);
    const left = Number.isFinite(leftMs) ? `, ${formatDuration(Math.ceil(leftMs / 1000) * 1000)} left` : '';
    return `${bar} ${Math.floor(share * 100)}%  ${this.#label}${left}`;
  }
}
