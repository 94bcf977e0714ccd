// The runtime copies the weights inside a graph into each engine, but maps external ones. Describing a
// graph's weights as external data in its own file lets engines share them, and never read unused rows.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Field numbers in onnx.proto. */
const MODEL = { graph: 7 };
const GRAPH = { initializer: 5 };
const TENSOR = { rawData: 9, externalData: 13, dataLocation: 14 };
const ENTRY = { key: 1, value: 2 };
const EXTERNAL = 1;

const MAPPED_BYTES_MIN = 256 * 1024;
/** A tag, and a number or a length. */
const HEAD_BYTES_MAX = 15;

/** Offsets in the file: of its tag, of its value, and of the next field. */
interface Field {
  number: number;
  start: number;
  value: number;
  end: number;
}

function read(file: number, start: number, end: number): Buffer {
  const bytes = Buffer.allocUnsafe(end - start);
  return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, start));
}

function fieldsIn(file: number, message: Pick<Field, 'value' | 'end'>): Field[] {
  const fields: Field[] = [];
  for (let start = message.value; start < message.end; ) {
    const head = new BinaryReader(read(file, start, start + HEAD_BYTES_MAX));
    const [number, type] = head.tag();
    const length = type === WireType.LengthDelimited ? head.uint32() : 0;
    if (type !== WireType.LengthDelimited) head.skip(type);
    const value = start + head.pos;
    const end = value + length;
    if (end > message.end) throw new Error('The graph is cut short.');
    fields.push({ number, start, value, end });
    start = end;
  }
  return fields;
}

/** The message's bytes, with each field `number` given the value that `change` makes of it, if any. Undefined if none changes. */
function rewrite(
  file: number,
  message: Pick<Field, 'value' | 'end'>,
  number: number,
  change: (field: Field) => Uint8Array | undefined,
): Uint8Array | undefined {
  const parts: Uint8Array[] = [];
  let kept = message.value;
  for (const field of fieldsIn(file, message)) {
    const changed = field.number === number && change(field);
    if (!changed) continue;
    const head = new BinaryWriter().tag(number, WireType.LengthDelimited).uint32(changed.length).finish();
    parts.push(read(file, kept, field.start), head, changed);
    kept = field.end;
  }
  return parts.length > 0 ? Buffer.concat([...parts, read(file, kept, message.end)]) : undefined;
}

function asExternal(file: number, tensor: Field, location: string): Uint8Array | undefined {
  if (tensor.end - tensor.value < MAPPED_BYTES_MIN) return undefined;
  const fields = fieldsIn(file, tensor);
  const data = fields.findLast(({ number }) => number === TENSOR.rawData);
  if (!data) return undefined;

  const writer = new BinaryWriter();
  for (const { number, start, end } of fields)
    if (number !== TENSOR.rawData) writer.raw(read(file, start, end));
  for (const [key, value] of Object.entries({
    location,
    offset: data.value,
    length: data.end - data.value,
  })) {
    writer.tag(TENSOR.externalData, WireType.LengthDelimited).fork();
    writer.tag(ENTRY.key, WireType.LengthDelimited).string(key);
    writer.tag(ENTRY.value, WireType.LengthDelimited).string(String(value)).join();
  }
  return writer.tag(TENSOR.dataLocation, WireType.Varint).int32(EXTERNAL).finish();
}

/** The graph at `path` without its large weights, which it names by their place in that file. Undefined if it has none. */
export function withMappedWeights(path: string): Uint8Array | undefined {
  const file = openSync(path, 'r');
  try {
    return rewrite(file, { value: 0, end: fstatSync(file).size }, MODEL.graph, (graph) =>
      rewrite(file, graph, GRAPH.initializer, (tensor) => asExternal(file, tensor, basename(path))),
    );
  } finally {
    closeSync(file);
  }
}
