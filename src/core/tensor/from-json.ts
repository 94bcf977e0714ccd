// JSON values to tensors. A value is stored exactly, rounded to its float type, or refused.
import { invalidInput } from '../errors.ts';
import type { Json } from '../json.ts';
import { describe } from '../text.ts';
import { fromHalf, toHalf } from './floats.ts';
import {
  arrayTypes,
  type DataType,
  elementCount,
  type NumericType,
  stringTensor,
  type Tensor,
  tensorOf,
} from './tensor.ts';

interface ElementReader {
  expected: string;
  /** Undefined refuses the value. */
  read(value: Json | undefined): number | bigint | undefined;
}

const MISSING = 'Only a float can be missing: write the value that stood for it in training';
const nonFinite = new Set(['NaN', 'Infinity', '-Infinity']);

function floats(type: string, round: (value: number) => number, store = round): ElementReader {
  return {
    expected: `a number within the range of ${type}`,
    read(value) {
      if (typeof value === 'string') return nonFinite.has(value) ? store(Number(value)) : undefined;
      if (typeof value !== 'number' && typeof value !== 'bigint')
        return value === null ? store(Number.NaN) : undefined;
      return Number.isFinite(round(Number(value))) ? store(Number(value)) : undefined;
    },
  };
}

function integers(bits: number, signed: boolean): ElementReader {
  const min = signed ? -(2n ** BigInt(bits - 1)) : 0n;
  const max = 2n ** BigInt(signed ? bits - 1 : bits) - 1n;
  const [low, high] = [Number(min), Number(max)];
  return {
    expected: `a whole number from ${min} to ${max}`,
    read(value) {
      if (typeof value === 'number') {
        if (!Number.isSafeInteger(value) || value < low || value > high) return undefined;
        return bits === 64 ? BigInt(value) : value;
      }
      const exact = typeof value === 'string' && /^-?\d{1,20}$/.test(value) ? BigInt(value) : value;
      return bits === 64 && typeof exact === 'bigint' && exact >= min && exact <= max ? exact : undefined;
    },
  };
}

const readers: Record<NumericType, ElementReader> = {
  bool: {
    expected: 'true or false',
    read: (value) => (typeof value === 'boolean' ? Number(value) : undefined),
  },
  uint8: integers(8, false),
  int8: integers(8, true),
  uint16: integers(16, false),
  int16: integers(16, true),
  uint32: integers(32, false),
  int32: integers(32, true),
  uint64: integers(64, false),
  int64: integers(64, true),
  float16: floats('float16', (value) => fromHalf(toHalf(value)), toHalf),
  float32: floats('float32', Math.fround),
  float64: floats('float64', (value) => value),
};

/** What errors call a tensor, or how they name the element at some indexes. */
type Field = string | ((indexes: number[]) => string);

export const subscripts = (indexes: number[]): string => indexes.map((index) => `[${index}]`).join('');

/** `x[2][0]` for the element at a flat index. */
function pathTo(field: Field, index: number, shape: readonly number[]): string {
  const indexes = shape.map((dim, axis) => Math.floor(index / elementCount(shape.slice(axis + 1))) % dim);
  return typeof field === 'string' ? field + subscripts(indexes) : field(indexes);
}

/** The shape that the first element of each level implies, and the leaves; refuses a ragged array. */
function flatten(value: Json, field: Field): { shape: number[]; leaves: Json[] } {
  const shape: number[] = [];
  let level: Json[] = [value];
  while (Array.isArray(level[0])) {
    const length = level[0].length;
    // A flat list, however long, needs no copy.
    const next: Json[] = level.length === 1 ? level[0] : [];
    for (const [index, list] of level.entries()) {
      if (!Array.isArray(list) || list.length !== length) {
        throw invalidInput(
          pathTo(field, index, shape),
          `a list of ${length}, like the first`,
          describe(list),
        );
      }
      if (list !== next) for (const item of list) next.push(item);
    }
    shape.push(length);
    level = next;
  }
  return { shape, leaves: level };
}

/** Reads nested lists, or one bare value, as a tensor. Errors name the element under `field`. */
export function tensorFromJson(value: Json, type: DataType, field: Field): Tensor {
  const { shape, leaves } = flatten(value, field);
  const refuse = (index: number, expected: string): never => {
    const got = leaves[index] === null ? `null or NaN. ${MISSING}` : describe(leaves[index]);
    throw invalidInput(pathTo(field, index, shape), expected, got);
  };
  if (type === 'string') {
    const strings = leaves.map((leaf, index) => {
      if (typeof leaf !== 'string') return refuse(index, 'a string');
      // UTF-8 cannot hold half of a pair, and encoding would replace it in silence.
      return /\p{Surrogate}/u.test(leaf) ? refuse(index, 'a string with no lone surrogate') : leaf;
    });
    return stringTensor(shape, strings);
  }
  const { read, expected } = readers[type];
  const values = new arrayTypes[type](leaves.length);
  for (let index = 0; index < leaves.length; index++) {
    values[index] = read(leaves[index]) ?? refuse(index, expected);
  }
  return tensorOf(type, shape, values);
}
