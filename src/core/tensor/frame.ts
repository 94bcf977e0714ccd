// The one binary form of named tensors: on the engine pipe, and for payloads and results in Redis.
//
//   u32 total length | u32 header length | header JSON | each tensor's bytes, starting on a multiple of 8
//
// The header is {"head": anything, "tensors": [[name, type, shape, byte length], …]}. Integers are little-endian.
import { concatBytes, decodeText, encodeText } from '../bytes.ts';
import { messageOf, SluiceError } from '../errors.ts';
import { quote } from '../text.ts';
import { arrayTypes, type DataType, elementCount, isDataType, type Tensors } from './tensor.ts';

type Listing = [name: string, type: DataType, shape: number[], byteLength: number];

const ALIGNMENT = 8;
const padding = (length: number) => (ALIGNMENT - (length % ALIGNMENT)) % ALIGNMENT;
const viewOf = (bytes: Uint8Array) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** The frame in parts, so that a socket can take the tensors without a copy. */
export function frameParts(tensors: Tensors, head: unknown = null): Uint8Array[] {
  const entries = Object.entries(tensors);
  const listings = entries.map(
    ([name, { type, shape, bytes }]): Listing => [name, type, shape, bytes.length],
  );
  const header = encodeText(JSON.stringify({ head, tensors: listings }));
  const lengths = new Uint8Array(8);
  const parts = [lengths, header];
  let total = lengths.length + header.length;
  for (const [, { bytes }] of entries) {
    const gap = padding(total);
    if (gap > 0) parts.push(new Uint8Array(gap));
    parts.push(bytes);
    total += gap + bytes.length;
  }
  viewOf(lengths).setUint32(0, total, true);
  viewOf(lengths).setUint32(4, header.length, true);
  return parts;
}

export const encodeFrame = (tensors: Tensors, head?: unknown): Uint8Array =>
  concatBytes(frameParts(tensors, head));

const isSize = (size: number) => Number.isSafeInteger(size) && size >= 0;

function fits([, type, shape, byteLength]: Listing): boolean {
  if (!isDataType(type) || !shape.every(isSize) || !isSize(byteLength)) return false;
  return type === 'string' || byteLength === arrayTypes[type].BYTES_PER_ELEMENT * elementCount(shape);
}

function readFrame<Head>(frame: Uint8Array): { head: Head; tensors: Tensors } {
  let at = 8 + viewOf(frame).getUint32(4, true);
  const header: { head: Head; tensors: Listing[] } = JSON.parse(decodeText(frame.subarray(8, at)));
  const entries = header.tensors.map((listing) => {
    const [name, type, shape, byteLength] = listing;
    if (!fits(listing)) throw new Error(`the tensor ${quote(name)} does not fill its shape`);
    const start = at + padding(at);
    at = start + byteLength;
    return [name, { type, shape, bytes: frame.subarray(start, at) }] as const;
  });
  if (at > frame.length) throw new Error(`it has ${frame.length} of its ${at} bytes`);
  return { head: header.head, tensors: Object.fromEntries(entries) };
}

/** Reads a frame that Sluice wrote; the tensors are views into it. Not for callers' bytes. */
export function decodeFrame<Head = null>(frame: Uint8Array): { head: Head; tensors: Tensors } {
  try {
    return readFrame(frame);
  } catch (error) {
    throw new SluiceError('internal_error', `A frame of tensors is cut off or corrupt: ${messageOf(error)}.`);
  }
}
