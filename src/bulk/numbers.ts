// A table's cells as tensor elements. A spelling that could mean two numbers is refused.
import type { Json } from '../core/json.ts';
import type { NumericType } from '../core/tensor/tensor.ts';
import { quote } from '../core/text.ts';

export type DecimalMark = '.' | ',';

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const nonFinite = new Map([
  ['nan', 'NaN'],
  ['inf', 'Infinity'],
  ['+inf', 'Infinity'],
  ['infinity', 'Infinity'],
  ['-inf', '-Infinity'],
  ['-infinity', '-Infinity'],
]);
/** As pandas, R, spreadsheets and databases write it. */
const MISSING = /^(|na|n\/a|#n\/a|<na>|null|none|\\n)$/;
/** A thousand and more, or a little over one. */
const MAY_BE_GROUPED = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const booleans = new Map([
  ['true', true],
  ['false', false],
  ['1', true],
  ['0', false],
]);

const tidy = (cell: string) => cell.trim().toLowerCase().replace('\u2212', '-');

export const isMissing = (cell: string): boolean => MISSING.test(tidy(cell));

/** Whether a cell reads as data and not as a column's name, even if it is not a number that we take. */
export const looksLikeData = (cell: string): boolean =>
  isMissing(cell) || /^([^\p{L}]*\d[^\p{L}]*(e[+-]?\d+)?|\[.*\]|true|false|nan|-?inf)$/su.test(tidy(cell));

export interface Notation {
  mark: DecimalMark;
  /**
   * What stands behind the mark, which decides how 1.234 is taken: an option or other cells; the custom of
   * comma-separated files; nothing; or nothing, in a file that may well group its thousands with points.
   */
  basis: 'known' | 'custom' | 'guess' | 'doubt';
}

/** The marks that some cell shows to be decimal, since there it cannot be grouping thousands. */
function marksShownBy(cells: string[]): DecimalMark[] {
  const telling = cells.map(tidy).filter((cell) => !MAY_BE_GROUPED.test(cell));
  return (['.', ','] as const).filter((mark) => {
    const groups = `\\d{1,3}([${mark === '.' ? ',' : '.'}]\\d{3})`;
    const shows = new RegExp(`^[+-]?((\\d*|${groups}+)[${mark}]\\d+(e[+-]?\\d+)?|${groups}{2,})$`);
    return telling.some((cell) => shows.test(cell));
  });
}

/** From some columns' own cells, or else from the whole table's. */
export function notationOf(own: string[], table: string[], delimiter: string): Notation {
  const ownMarks = marksShownBy(own);
  const [mark, another] = ownMarks.length > 0 || delimiter === ',' ? ownMarks : marksShownBy(table);
  if (mark && !another) return { mark, basis: 'known' };
  return {
    mark: '.',
    basis: another || delimiter === ';' ? 'doubt' : delimiter === ',' ? 'custom' : 'guess',
  };
}

export const isGuessed = (cell: string, { basis }: Notation): boolean =>
  basis === 'guess' && MAY_BE_GROUPED.test(tidy(cell));

/** Whether it fits its type is for the server to say. */
export function elementOf(cell: string, type: NumericType, { mark, basis }: Notation): Json {
  const text = tidy(cell);
  const isFloat = type.startsWith('float');
  const got = text === '' ? 'an empty cell' : quote(cell);
  if (MISSING.test(text) || (text === 'nan' && !isFloat)) {
    if (isFloat) return null;
    throw new Error(
      `got ${got}, but only a float can be missing. Write the value that stood for it in training.`,
    );
  }
  const truth = booleans.get(text);
  if (truth !== undefined && (type === 'bool' || /\D/.test(text)))
    return type === 'bool' ? truth : Number(truth);
  if (type === 'bool') throw new Error(`expected true or false, got ${got}.`);
  const word = nonFinite.get(text);
  if (word) return word;

  const other = mark === '.' ? ',' : '.';
  if (text.includes(other) && /^[\d.,+-]+$/.test(text)) {
    throw new Error(
      `expected a number with "${mark}" as its decimal mark and no thousands separator, got ${got}. ` +
        `If "${other}" is the decimal mark, add --decimal ${other}`,
    );
  }
  if (MAY_BE_GROUPED.test(text) && (isFloat ? basis === 'doubt' : basis !== 'known')) {
    throw new Error(
      `${got} could have a decimal point or a thousands separator. Add --decimal . for the first, or export plain numbers.`,
    );
  }
  const plain = text.replace(mark, '.');
  if (!NUMBER.test(plain) || !Number.isFinite(Number(plain)))
    throw new Error(`expected a number, got ${got}.`);
  if (isFloat) return Number(plain);
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(plain)?.[1];
  if (digits) return BigInt(digits);
  // Spreadsheets shorten long integers in this way, and lose their last digits.
  throw new Error(`expected a whole number with all its digits, got ${got}.`);
}
