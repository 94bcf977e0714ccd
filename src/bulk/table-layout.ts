// Finds a table's delimiter and header in its first lines.
import { SetupError } from '../core/errors.ts';
import type { Line } from './lines.ts';
import { isMissing, looksLikeData } from './numbers.ts';
import { type CsvRecord, recordsOf } from './records.ts';
import { fold, type Reading, sourceNames } from './row.ts';

export interface TableLayout {
  delimiter: string;
  /** The header, or else the first row. */
  top: CsvRecord;
  hasHeader: boolean;
  /** The first few records below the header. */
  sample: CsvRecord[];
  /** Set where the file gives its columns types, so that the sample shows only which hold lists. */
  isTyped?: boolean;
}

/** On a tie the earlier wins, since commas also stand in text and numbers. */
const DELIMITERS = ['\t', ';', ',', '|'];
/** For a table of one column: no line that is text holds it. */
const NO_DELIMITER = '\0';

export const filled = ({ cells }: CsvRecord): string[] => cells.filter((cell) => /\S/.test(cell));

/** A word for a missing value tells nothing, since a column may be called Na or None. */
function isData(record: CsvRecord): boolean {
  const telling = filled(record).filter((cell) => !isMissing(cell));
  return telling.filter(looksLikeData).length * 2 >= telling.length;
}

async function parseHead(head: Line[], delimiter: string) {
  const records: CsvRecord[] = [];
  for await (const record of recordsOf(head, delimiter)) if (filled(record).length > 0) records.push(record);
  const widths = records.map(({ cells }) => cells.length);
  const countOf = (width: number) => widths.filter((each) => each === width).length;
  const [width = 1] = widths.toSorted((a, b) => countOf(b) - countOf(a) || b - a);
  return { delimiter, records, width, agreement: width > 1 ? countOf(width) : 0 };
}
type Table = Awaited<ReturnType<typeof parseHead>>;

/** The first record that has all the wanted columns. */
function namedHeader(tables: Table[], wanted: string[]) {
  const found = tables.flatMap((table) => {
    const top = table.records.find(({ cells }) =>
      wanted.every((name) => cells.map(fold).includes(fold(name))),
    );
    if (!top) return [];
    // Under a record that is just as full, it is a row whose cell happens to read like the name.
    const width = filled(top).length;
    const isRow =
      width > 1 && table.records.some((each) => each.line < top.line && filled(each).length >= width);
    return isRow ? [] : { table, top };
  });
  return wanted.length > 0 ? found.sort((a, b) => a.top.line - b.top.line)[0] : undefined;
}

/** The first record that is data, or is too full to be a title. */
function firstFullRecord({ records, width }: Table): CsvRecord | undefined {
  const fullest = Math.min(width, Math.max(...records.map((record) => filled(record).length)));
  const isTitle = (record: CsvRecord) =>
    !filled(record).every(looksLikeData) &&
    (record.cells.length < width || filled(record).length < Math.max(Math.min(2, fullest), fullest / 2));
  return records.find((record) => !isTitle(record));
}

function isHeader(top: CsvRecord, reading: Reading): boolean {
  const { model, flags } = reading;
  if (flags.header !== undefined) return flags.header;
  if (model.task !== 'tensor' || flags.column !== undefined) return true;
  const cells = filled(top);
  const wanted = sourceNames(reading).map(fold);
  const inputs = model.signature?.inputs ?? [];
  const hasText = inputs.some(({ type }) => type === 'string');
  // Then the refusal can name the columns that it lacks.
  if (
    cells.some((cell) => wanted.includes(fold(cell)) && !looksLikeData(cell)) ||
    (hasText && inputs.length > 1)
  )
    return true;
  const counts = cells.length > 1 && cells.every((cell, index) => cell.trim() === String(index));
  if (!counts && !hasText) return !isData(top);
  throw new SetupError(`Line ${top.line} could be a header or data. Add --header or --no-header.`);
}

export async function detectLayout(lines: Line[], reading: Reading): Promise<TableLayout | undefined> {
  // Excel's own way to name the delimiter.
  const declared = /^"?sep=(.)"?$/i.exec(lines[0]?.text ?? '')?.[1];
  const head = declared ? lines.slice(1) : lines;
  const tables = await Promise.all((declared ? [declared] : DELIMITERS).map((each) => parseHead(head, each)));
  const [likeliest] = tables.sort((a, b) => b.agreement - a.agreement);

  const named = reading.flags.header === false ? undefined : namedHeader(tables, sourceNames(reading));
  const table = named?.table ?? likeliest;
  const top = named?.top ?? (table && firstFullRecord(table));
  if (!table || !top) return undefined;
  const hasHeader = named !== undefined || isHeader(top, reading);
  // One column of text needs no quotes round its commas.
  const delimiter = named && top.cells.length === 1 ? NO_DELIMITER : table.delimiter;
  const { records } = await parseHead(head, delimiter);
  return {
    delimiter,
    top,
    hasHeader,
    sample: records.filter(({ line }) => line >= top.line + Number(hasHeader)),
  };
}
