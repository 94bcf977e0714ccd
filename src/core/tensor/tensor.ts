import { concatBytes, decodeText, encodeText } from '../bytes.ts';

export const arrayTypes = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
  int64: BigInt64Array,
  /** The raw bits; see floats.ts. */
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

export type NumericType = keyof typeof arrayTypes;
export type DataType = NumericType | 'string';
export type ArrayOf<T extends NumericType> = (typeof arrayTypes)[T]['prototype'];

/**
 * `bytes` are little-endian and row-major, at any alignment. Each element of a string tensor is a
 * 32-bit length and then that much UTF-8. Holding bytes lets a tensor cross every hop undecoded.
 */
export interface Tensor {
  type: DataType;
  shape: number[];
  bytes: Uint8Array;
}
export type Tensors = Record<string, Tensor>;

export interface TensorSpec {
  name: string;
  type: DataType;
  /** A string is a variable dimension, with its name if it has one. Null when even the rank is unknown. */
  shape: (number | string)[] | null;
  /** An input's columns, by which a record fills it. */
  features?: string[];
  /** A few of the values that an input's encoder knows. */
  categories?: (string | number)[];
  /** The classes along an output's last axis. */
  labels?: string[];
  /** The output that it stands for, where that is a list of tensors, and which part of the list it holds. */
  sequence?: { name: string; part: number | 'values' | 'shapes' };
}
export interface Signature {
  inputs: TensorSpec[];
  outputs: TensorSpec[];
  /** Inputs that a caller may leave out. */
  optional?: TensorSpec[];
}

export const isDataType = (name: string): name is DataType =>
  name === 'string' || Object.hasOwn(arrayTypes, name);
export const elementCount = (shape: readonly number[]): number =>
  shape.reduce((count, dim) => count * dim, 1);

export function fitsShape(shape: readonly number[], declared: TensorSpec['shape']): boolean {
  if (!declared) return true;
  return (
    shape.length === declared.length &&
    declared.every((dim, axis) => typeof dim === 'string' || dim === shape[axis])
  );
}

export function formatShape(shape: readonly (number | string)[]): string {
  return `[${shape.map((dim) => (dim === '' ? 'any' : dim)).join(', ')}]`;
}

export function tensorOf<T extends NumericType>(type: T, shape: number[], values: ArrayOf<T>): Tensor {
  return { type, shape, bytes: new Uint8Array(values.buffer, values.byteOffset, values.byteLength) };
}

/** A typed view of a tensor's bytes; it copies only if they are misaligned. */
export function valuesOf<T extends NumericType>(type: T, { bytes }: Tensor): ArrayOf<T> {
  const View = arrayTypes[type];
  const aligned = bytes.byteOffset % View.BYTES_PER_ELEMENT === 0 ? bytes : new Uint8Array(bytes);
  return new View(aligned.buffer as ArrayBuffer, aligned.byteOffset, aligned.length / View.BYTES_PER_ELEMENT);
}

export function stringTensor(shape: number[], strings: readonly string[]): Tensor {
  const parts = strings.flatMap((text) => {
    const utf8 = encodeText(text);
    return [new Uint8Array(Uint32Array.of(utf8.length).buffer), utf8];
  });
  return { type: 'string', shape, bytes: concatBytes(parts) };
}

/** Where each element of a string tensor starts, and then where the last one ends. Null if the lengths lie. */
export function stringOffsets(bytes: Uint8Array): number[] | null {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const offsets = [0];
  let at = 0;
  while (at + 4 <= bytes.length) {
    at += 4 + view.getUint32(at, true);
    offsets.push(at);
  }
  return at === bytes.length ? offsets : null;
}

export function stringsOf({ bytes }: Tensor, decode = decodeText): string[] {
  const offsets = stringOffsets(bytes);
  if (!offsets) throw new Error('A string tensor has lengths that do not match its bytes.');
  return offsets.slice(1).map((end, index) => decode(bytes.subarray((offsets[index] ?? 0) + 4, end)));
}

export function mapTensors(tensors: Tensors, change: (tensor: Tensor, name: string) => Tensor): Tensors {
  return Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, change(tensor, name)]));
}
