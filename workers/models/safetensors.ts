// A safetensors file is a 64-bit length, that much JSON, and then the bytes that the JSON lists.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';
import { z } from 'zod';
import { SetupError } from '../../src/core/errors.ts';
import { fromHalf } from '../../src/core/tensor/floats.ts';
import { elementCount } from '../../src/core/tensor/tensor.ts';
import { counted, quote } from '../../src/core/text.ts';

export interface StoredTensor {
  name: string;
  dtype: string;
  shape: number[];
  path: string;
  /** Where its bytes start in the file. */
  offset: number;
}

/** The file's own bytes are at fault, so reading it again would not help. */
export class UnusableWeights extends SetupError {}

const LENGTH_BYTES = 8;
/** The format's own limit. */
const HEADER_BYTES_MAX = 100_000_000;
const CHUNK_VALUES = 2 ** 18;

const size = z.int().nonnegative();
const listing = z.object({ dtype: z.string(), shape: z.array(size), data_offsets: z.tuple([size, size]) });

let halves: Float32Array | undefined;

/** `widen` gives the values as float32, in `bytes` itself or in `spare`. */
const floatTypes = new Map<
  string,
  { bytes: number; widen(bytes: ArrayBuffer, spare: Float32Array): Float32Array }
>([
  ['F32', { bytes: 4, widen: (bytes, { length }) => new Float32Array(bytes, 0, length) }],
  ['F64', { bytes: 8, widen: (bytes, { length }) => Float32Array.from(new Float64Array(bytes, 0, length)) }],
  ['F16', { bytes: 2, widen: fromFloat16 }],
  ['BF16', { bytes: 2, widen: fromBfloat16 }],
]);

function fromFloat16(bytes: ArrayBuffer, values: Float32Array): Float32Array {
  halves ??= Float32Array.from({ length: 2 ** 16 }, (_, bits) => fromHalf(bits));
  const [bits, table] = [new Uint16Array(bytes), halves];
  for (let at = 0; at < values.length; at++) values[at] = table[bits[at] ?? 0] ?? 0;
  return values;
}

/** A bfloat16 is the upper half of a float32. */
function fromBfloat16(bytes: ArrayBuffer, values: Float32Array): Float32Array {
  const [bits, words] = [new Uint16Array(bytes), new Int32Array(values.buffer)];
  for (let at = 0; at < values.length; at++) words[at] = (bits[at] ?? 0) << 16;
  return values;
}

function areFinite(values: Float32Array): boolean {
  for (let at = 0; at < values.length; at++) if (!Number.isFinite(values[at])) return false;
  return true;
}

const damaged = (path: string, cause: string) =>
  new UnusableWeights(`${basename(path)} is cut off or corrupt: ${cause}. Copy or download it again.`);

function readHeader(path: string): { header: object; dataStart: number; fileBytes: number } {
  const file = openSync(path, 'r');
  try {
    const fileBytes = fstatSync(file).size;
    const opening = Buffer.alloc(32);
    readSync(file, opening, 0, opening.length, 0);
    if (opening.toString().startsWith('version https://git-lfs')) {
      throw new UnusableWeights(`${basename(path)} is only a Git LFS pointer. Run \`git lfs pull\`.`);
    }
    const length = Number(opening.readBigUInt64LE());
    if (length > HEADER_BYTES_MAX) throw damaged(path, 'it does not start as a safetensors file does');
    if (LENGTH_BYTES + length > fileBytes) throw damaged(path, 'it ends within its header');
    const text = Buffer.alloc(length);
    readSync(file, text, 0, length, LENGTH_BYTES);
    return { header: Object(JSON.parse(text.toString())), dataStart: LENGTH_BYTES + length, fileBytes };
  } catch (error) {
    throw error instanceof SyntaxError ? damaged(path, 'its header is not JSON') : error;
  } finally {
    closeSync(file);
  }
}

/** Reads only the header, and checks that its tensors account for every other byte. */
export function listTensors(path: string): StoredTensor[] {
  const { header, dataStart, fileBytes } = readHeader(path);
  const listed = Object.entries(header).flatMap(([name, entry]) => {
    if (name === '__metadata__') return [];
    const { data } = listing.safeParse(entry);
    if (!data) throw damaged(path, `its header does not describe ${quote(name)}`);
    const [start, end] = data.data_offsets;
    return [{ name, dtype: data.dtype, shape: data.shape, start, end }];
  });
  let filled = 0;
  for (const { name, dtype, shape, start, end } of listed.sort(
    (a, b) => a.start - b.start || a.end - b.end,
  )) {
    const type = floatTypes.get(dtype);
    const fits = type ? end - start === type.bytes * elementCount(shape) : end >= start;
    if (start !== filled || !fits)
      throw damaged(path, `the bytes of ${quote(name)} are not where they belong`);
    filled = end;
  }
  if (dataStart + filled !== fileBytes) {
    throw damaged(
      path,
      `it has ${counted(fileBytes, 'byte')}, and should have ${(dataStart + filled).toLocaleString('en')}`,
    );
  }
  return listed.map(({ name, dtype, shape, start }) => ({
    name,
    dtype,
    shape,
    path,
    offset: dataStart + start,
  }));
}

/** Its values as float32, a little at a time. Each chunk is overwritten by the next. */
export function* streamFloats({ name, dtype, shape, path, offset }: StoredTensor): Generator<Float32Array> {
  const type = floatTypes.get(dtype);
  if (!type) {
    throw new UnusableWeights(
      `${quote(name)} in ${basename(path)} is ${quote(dtype)}. Save the weights as float32, float16 or bfloat16.`,
    );
  }
  const count = elementCount(shape);
  const spare = new Float32Array(Math.min(count, CHUNK_VALUES));
  const bytes = new Uint8Array(spare.length * type.bytes);
  const file = openSync(path, 'r');
  try {
    for (let at = 0; at < count; at += CHUNK_VALUES) {
      const length = Math.min(CHUNK_VALUES, count - at);
      if (readSync(file, bytes, 0, length * type.bytes, offset + at * type.bytes) < length * type.bytes) {
        throw damaged(path, `it ends within ${quote(name)}`);
      }
      const values = type.widen(bytes.buffer, spare.subarray(0, length));
      if (!areFinite(values)) throw damaged(path, `${quote(name)} holds NaN or infinity`);
      yield values;
    }
  } finally {
    closeSync(file);
  }
}

export function readFloats(tensor: StoredTensor): Float32Array {
  let values = new Float32Array(0);
  let filled = 0;
  for (const chunk of streamFloats(tensor)) {
    // Only now is the shape known to be backed by bytes.
    if (filled === 0) values = new Float32Array(elementCount(tensor.shape));
    values.set(chunk, filled);
    filled += chunk.length;
  }
  return values;
}
