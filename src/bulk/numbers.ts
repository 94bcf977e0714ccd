// A table's cells as tensor elements. A spelling that could mean two numbers is refused.
import type { Json } from '../core/json.ts';
import type { DataType } from '../core/tensor/tensor.ts';
import { quote } from '../core/text.ts';

export type DecimalMark = '.' | ',';

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const nonFinite = new Map([
  ['nan', 'NaN'],
  ['inf', 'Infinity'],
  ['infinity', 'Infinity'],
  ['-inf', '-Infinity'],
  ['-infinity', '-Infinity'],
]);
const booleans = new Map([
  ['true', true],
  ['false', false],
  ['1', true],
  ['0', false],
]);

const tidy = (cell: string) => cell.trim().toLowerCase().replace('\u2212', '-');

/** Whether a cell reads as data and not as a column's name, even if it is not a number that we take. */
export const looksLikeData = (cell: string): boolean =>
  /^([^\p{L}]*\d[^\p{L}]*(e[+-]?\d+)?|\[.*\]|true|false|nan|-?inf)$/su.test(tidy(cell));

/** A comma only where some cell shows that it cannot be grouping thousands, and none shows that of a point. */
export function decimalMarkOf(cells: string[]): DecimalMark {
  const shows = (mark: DecimalMark) => {
    const decimal = new RegExp(`^[+-]?\\d*[${mark}]\\d+(e[+-]?\\d+)?$`);
    return cells.map(tidy).some((cell) => decimal.test(cell) && !/^[+-]?[1-9]\d{0,2}[.,]\d{3}$/.test(cell));
  };
  return shows(',') && !shows('.') ? ',' : '.';
}

/** Whether it fits its type is for the server to say. */
export function elementOf(cell: string, type: DataType, mark: DecimalMark): Json {
  if (type === 'string') return cell.trim();
  const text = tidy(cell);
  const word = type === 'bool' ? booleans.get(text) : nonFinite.get(text);
  if (word !== undefined) return word;
  const got = text === '' ? 'an empty cell' : quote(cell);
  if (type === 'bool') throw new Error(`expected true or false, got ${got}.`);

  const other = mark === '.' ? ',' : '.';
  if (text.includes(other) && /^[\d.,+-]+$/.test(text)) {
    throw new Error(
      `expected a number with "${mark}" as its decimal mark and no thousands separator, got ${got}. ` +
        `If "${other}" is the decimal mark, add --decimal ${other}`,
    );
  }
  const plain = text.replace(mark, '.');
  if (!NUMBER.test(plain) || !Number.isFinite(Number(plain)))
    throw new Error(`expected a number, got ${got}.`);
  if (type.startsWith('float')) return Number(plain);
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(plain)?.[1];
  if (digits) return BigInt(digits);
  // Spreadsheets shorten long integers in this way, and lose their last digits.
  throw new Error(`expected a whole number with all its digits, got ${got}.`);
}
