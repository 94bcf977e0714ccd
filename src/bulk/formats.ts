// The rows of a JSON Lines, JSON, CSV or text stream.
import { extname } from 'node:path';
import { messageOf, SetupError } from '../core/errors.ts';
import { isJsonObject, type Json, jsonIn, parseJson } from '../core/json.ts';
import { counted, formatBytes } from '../core/text.ts';
import { Columns } from './columns.ts';
import { isBlank, type Line, linesOf, peek } from './lines.ts';
import { recordsOf } from './records.ts';
import {
  badRow,
  fold,
  type Reading,
  type Row,
  type RowFlags,
  rowOf,
  sourceNames,
  textReader,
} from './row.ts';
import { detectLayout, filled } from './table-layout.ts';

type Format = NonNullable<RowFlags['format']>;
type Reader = (lines: AsyncIterable<Line>, reading: Reading) => AsyncGenerator<Row>;

/** Room for a title and notes above the header, and for enough rows to show the decimal mark. */
const HEAD_LINES = 50;
/** One JSON document has to be read whole. */
const DOCUMENT_BYTES_MAX = 64 * 2 ** 20;
/** A spreadsheet's own sums would pass for features. */
const TOTALS = /^\s*(grand |sub)?totals?:?\s*$/i;

function eachLine(readerFor: (reading: Reading) => (text: string, line: number) => Json): Reader {
  return async function* (lines, reading) {
    const read = readerFor(reading);
    const rowAt = ({ number, text, problem }: Line) => {
      try {
        return problem ? badRow(number, problem) : rowOf(read(text, number), reading, number);
      } catch (error) {
        return badRow(number, messageOf(error));
      }
    };
    for await (const line of lines) if (!isBlank(line)) yield rowAt(line);
  };
}

const documentRows: Reader = async function* (lines, reading) {
  let text = '';
  for await (const line of lines) {
    if (line.problem) throw new SetupError(`Line ${line.number}: ${line.problem}`);
    text += `${line.text}\n`;
    if (text.length > DOCUMENT_BYTES_MAX) {
      throw new SetupError(
        `A JSON document may have up to ${formatBytes(DOCUMENT_BYTES_MAX)}. Use JSON Lines.`,
      );
    }
  }
  let value: Json;
  try {
    value = parseJson(text, 'The input');
  } catch (error) {
    throw new SetupError(`${messageOf(error)} If each line is a row, add --format jsonl.`);
  }
  for (const item of Array.isArray(value) ? value : [value]) yield rowOf(item, reading);
};

const tableRows: Reader = async function* (lines, reading) {
  const { head, whole } = await peek(lines, ({ length }) => length >= HEAD_LINES);
  const layout = await detectLayout(head, reading);
  if (!layout) return;
  const { model } = reading;
  const { top, hasHeader, delimiter } = layout;
  if (hasHeader && top.problem) throw new SetupError(`Line ${top.line}: ${top.problem}`);
  const above = head.filter((line) => line.number < top.line && !isBlank(line)).length;
  if (above > 0)
    reading.note(`The table starts on line ${top.line}; skipped ${counted(above, 'line')} above it.`);
  const columns = new Columns(layout, reading);
  const width = top.cells.findLastIndex((cell) => !hasHeader || /\S/.test(cell)) + 1;
  const header =
    hasHeader && width > 1 && !top.cells.some((cell) => /^\d+$/.test(cell)) ? top.cells.join() : undefined;

  let hasToldOfEmptyRow = false;

  async function* body() {
    for await (const line of whole) if (line.number >= top.line) yield line;
  }
  for await (const record of recordsOf(body(), delimiter)) {
    const { line, cells, problem } = record;
    const isEmpty = filled(record).length === 0;
    // pandas writes a row of missing values just as a spreadsheet writes a blank one.
    if (isEmpty && !hasToldOfEmptyRow && model.task === 'tensor' && cells.length === width) {
      hasToldOfEmptyRow = true;
      reading.note(
        `Skipping rows with every cell empty, such as line ${line}. To send one, write NaN in a cell.`,
      );
    }
    // Joined files repeat their header.
    if ((hasHeader && line === top.line) || isEmpty || cells.join() === header) continue;
    const isRagged = cells.length < width || cells.slice(width).some((cell) => /\S/.test(cell));
    const ragged = `Expected ${counted(width, 'cell')}, like line ${top.line}, got ${cells.length}. A cell that holds the delimiter needs quotes.`;
    if (problem || isRagged) yield badRow(line, problem ?? ragged);
    else if (model.task === 'tensor' && TOTALS.test(cells[0] ?? ''))
      yield badRow(line, 'This is a row of totals. Remove it.');
    else yield { line, id: cells[columns.idIndex], input: () => columns.inputOf(cells, line) };
  }
};

const readers: Record<Format, Reader> = {
  jsonl: eachLine(() => (text) => parseJson(text.trim(), 'The line')),
  text: eachLine(textReader),
  json: documentRows,
  csv: tableRows,
};

function formatOf(extension: string, first: string, reading: Reading): Format {
  const { model, flags } = reading;
  if (['.csv', '.tsv'].includes(extension)) return 'csv';
  const value = jsonIn(first.trim());
  const isJsonLines = ['.jsonl', '.ndjson'].includes(extension);
  if (/^\s*[[{]\s*$/.test(first) || (Array.isArray(value) && value.some(isJsonObject))) return 'json';
  if (extension === '.json') return isJsonObject(value) ? 'jsonl' : 'json';
  if (isJsonLines || /^\s*\{\s*"/.test(first) || (Array.isArray(value) && model.task === 'tensor'))
    return 'jsonl';
  if (model.task === 'tensor' || flags.column !== undefined || flags.header !== undefined) return 'csv';
  const cells = first.split(/[,;\t|]/).map((cell) => fold(cell.replaceAll('"', '')));
  const wanted = sourceNames(reading);
  return wanted.length !== 1 || cells.includes(fold(wanted[0] ?? '')) ? 'csv' : 'text';
}

export async function* rowsOf(
  bytes: AsyncIterable<Buffer>,
  name: string,
  reading: Reading,
): AsyncGenerator<Row> {
  const { format, encoding } = reading.flags;
  const hasText = (lines: Line[]) => lines.length >= HEAD_LINES || !lines.every(isBlank);
  const { head, whole } = await peek(linesOf(bytes, encoding), hasText);
  const extension = extname(name).toLowerCase();
  const chosen = format ?? formatOf(extension, head.at(-1)?.text ?? '', reading);
  if (!format && chosen === 'text' && extension !== '.txt') {
    reading.note('Taking each line as one text. If the input is a table, add --format csv.');
  }
  yield* readers[chosen](whole, reading);
}
