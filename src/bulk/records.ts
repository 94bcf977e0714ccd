// Lines to CSV records. Each is parsed alone, so that a stray quote spoils one row and not the rest of the file.
import { type CsvError, parse } from 'csv-parse/sync';
import type { Line } from './lines.ts';

export interface CsvRecord {
  /** Where it starts. */
  line: number;
  cells: string[];
  problem?: string;
}

/** A quoted cell may hold a long document. Past this, its closing quote is taken to be missing. */
const RECORD_LINES_MAX = 10_000;

function cellsOf(text: string, delimiter: string): string[] | 'unclosed' | 'malformed' {
  if (!text.includes('"')) return text.split(delimiter);
  // A space may stand between a delimiter and a quote, and a quote in a bare cell, as in 5" nail, is only a character.
  const leniencies = [
    {},
    { trim: delimiter !== '\t' },
    ...(/[\r\n]/.test(text) ? [] : [{ relax_quotes: true }]),
  ];
  for (const leniency of leniencies) {
    try {
      const options = { delimiter, record_delimiter: ['\r\n', '\n', '\r'], ...leniency };
      const [cells = [], another] = parse(text, options);
      return another ? 'malformed' : cells;
    } catch (error) {
      if ((error as CsvError).code === 'CSV_QUOTE_NOT_CLOSED') return 'unclosed';
    }
  }
  return 'malformed';
}

const joined = (lines: Line[]) =>
  lines.map(({ text, breakBefore }, at) => (at > 0 ? breakBefore : '') + text).join('');

export async function* recordsOf(
  lines: AsyncIterable<Line> | Line[],
  delimiter: string,
): AsyncGenerator<CsvRecord> {
  const source = Array.isArray(lines) ? lines.values() : lines[Symbol.asyncIterator]();
  const again: Line[] = [];
  const next = async (): Promise<Line | undefined> => again.pop() ?? (await source.next()).value;

  for (let first = await next(); first; first = await next()) {
    const taken = [first];
    let cells = cellsOf(first.text, delimiter);
    while (cells === 'unclosed' && taken.length < RECORD_LINES_MAX) {
      const line = await next();
      if (!line) break;
      taken.push(line);
      if (line.text.includes('"')) cells = cellsOf(joined(taken), delimiter);
    }
    if (Array.isArray(cells)) {
      yield { line: first.number, cells, problem: taken.find(({ problem }) => problem)?.problem };
    } else {
      again.push(...taken.slice(1).reverse());
      const problem = 'A quote is not closed. Close it, and write a quote inside a cell as "".';
      yield { line: first.number, cells: [first.text], problem };
    }
  }
}
