// The rows of a Parquet file, read one row group at a time, and only in the columns that the model takes.
import { isUtf8 } from 'node:buffer';
import {
  asyncBufferFromFile,
  type FileMetaData,
  parquetMetadataAsync,
  parquetRead,
  parquetSchema,
  type SchemaElement,
} from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { messageOf, SetupError } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { Columns } from './columns.ts';
import { type Reading, type Row, rowOf } from './row.ts';

function unreadable(path: string): (error: unknown) => never {
  return (error) => {
    throw new SetupError(
      `${path} is cut off, or is not Parquet that can be read (${messageOf(error)}). Copy or export it again.`,
    );
  };
}

async function open(path: string) {
  const file = await asyncBufferFromFile(path);
  return { file, metadata: await parquetMetadataAsync(file).catch(unreadable(path)) };
}

export const countParquetRows = async (path: string): Promise<number> =>
  Number((await open(path)).metadata.num_rows);

/** From its unscaled integer. Warehouses store ids in this way, and a double would round them. */
function decimalOf(stored: unknown, { scale = 0 }: SchemaElement): Json {
  const unscaled =
    stored instanceof Uint8Array
      ? BigInt.asIntN(stored.length * 8, BigInt(`0x0${Buffer.from(stored).toString('hex')}`))
      : BigInt(stored as number);
  return scale === 0 ? unscaled : Number(`${unscaled}e-${scale}`);
}

function jsonOf(value: unknown): Json {
  if (value === undefined || Number.isNaN(value)) return null;
  if (typeof value !== 'object' || value === null) return value as Json;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) {
    const bytes = Buffer.from(value);
    return isUtf8(bytes)
      ? bytes.toString()
      : `data:application/octet-stream;base64,${bytes.toString('base64')}`;
  }
  if (Array.isArray(value)) return value.map(jsonOf);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, jsonOf(member)]));
}

/** Each column's name and reader. Decimals lose their mark in `metadata`, so that the library leaves them alone. */
function takeColumns(metadata: FileMetaData) {
  return parquetSchema(metadata).children.map(({ element, children }) => {
    const isDecimal = element.converted_type === 'DECIMAL';
    if (isDecimal) element.converted_type = undefined;
    const read = (value: unknown) => (isDecimal && value != null ? decimalOf(value, element) : jsonOf(value));
    return { name: element.name, isNested: children.length > 0, read };
  });
}

export async function* parquetRows(path: string, reading: Reading): AsyncGenerator<Row> {
  const { model, flags } = reading;
  if (flags.header === false || flags.encoding !== undefined)
    throw new SetupError(
      'A Parquet file names its columns and holds UTF-8. Remove --no-header and --encoding.',
    );
  const { file, metadata } = await open(path);
  const all = takeColumns(metadata);
  const names = all.map(({ name }) => name);
  const sample = [{ line: 0, cells: all.map(({ isNested }) => (isNested ? '[' : '')) }];
  const layout = { delimiter: ',', top: { line: 0, cells: names }, hasHeader: true, sample, isTyped: true };
  // The user's own code gets every column with the file's types, as it would from JSON.
  const table =
    model.task === 'custom'
      ? undefined
      : new Columns(layout, { ...reading, flags: { ...flags, keepText: true } });
  const columns = names.filter((_, index) => !table || table.used.has(index) || index === table.idIndex);

  let rowStart = 0;
  for (const group of metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    const values = new Map(columns.map((name) => [name, new Array<unknown>(rowEnd - rowStart)]));
    await parquetRead({
      ...{ file, metadata, compressors, columns, rowStart, rowEnd, utf8: false },
      onChunk({ columnName, columnData, rowStart: from }) {
        const column = values.get(columnName) ?? [];
        for (let at = 0; at < columnData.length; at++) column[from - rowStart + at] = columnData[at];
      },
    }).catch(unreadable(path));
    for (let at = 0; at < rowEnd - rowStart; at++) {
      const cells = all.map(({ name, read }) => read(values.get(name)?.[at]));
      yield table
        ? { id: cells[table.idIndex], input: () => table.inputOf(cells) }
        : rowOf(Object.fromEntries(names.map((name, index) => [name, cells[index] ?? null])), reading);
    }
    rowStart = rowEnd;
  }
}
