// Finds the files that hold a graph's weights, by walking its protobuf and seeking past all else.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';

type Message = 'model' | 'function' | 'graph' | 'node' | 'attribute' | 'sparse' | 'tensor' | 'entry';

/** By field number in onnx.proto, every way from a model down to a tensor's `external_data`. */
const children: Record<Message, Record<number, Message>> = {
  model: { 7: 'graph', 25: 'function' },
  function: { 7: 'node' },
  graph: { 1: 'node', 5: 'tensor', 15: 'sparse' },
  node: { 5: 'attribute' },
  attribute: { 5: 'tensor', 6: 'graph', 10: 'tensor', 11: 'graph', 22: 'sparse', 23: 'sparse' },
  sparse: { 1: 'tensor', 2: 'tensor' },
  tensor: { 13: 'entry' },
  entry: {},
};

const wire = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 };
const WINDOW_BYTES = 16 * 1024;
/** Protobuf's own limit, so the runtime would refuse anything deeper. */
const DEPTH_MAX = 100;

class Malformed extends Error {}

class Cursor {
  at = 0;
  private readonly window = Buffer.alloc(WINDOW_BYTES);
  private start = 0;
  private end = 0;

  constructor(private readonly file: number) {}

  private byte(): number {
    if (this.at >= this.end) {
      this.start = this.at;
      this.end = this.at + readSync(this.file, this.window, 0, WINDOW_BYTES, this.at);
      if (this.end === this.start) throw new Malformed();
    }
    return this.window.readUInt8(this.at++ - this.start);
  }

  varint(): number {
    for (let value = 0, scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Malformed();
  }

  text(length: number): string {
    return Buffer.from(Array.from({ length: Math.min(length, WINDOW_BYTES) }, () => this.byte())).toString();
  }

  /** The length-delimited fields before `end`. At each, the cursor is on its first byte. */
  *fields(end: number): Generator<{ field: number; length: number }> {
    while (this.at < end) {
      const tag = this.varint();
      const type = tag % 8;
      if (tag < 8) throw new Malformed();
      if (type === wire.varint) this.varint();
      else if (type === wire.fixed64) this.at += 8;
      else if (type === wire.fixed32) this.at += 4;
      else if (type === wire.bytes) {
        const length = this.varint();
        const next = this.at + length;
        if (next > end) throw new Malformed();
        yield { field: Math.floor(tag / 8), length };
        this.at = next;
      } else throw new Malformed();
    }
  }
}

/** Sorted, and relative to the graph's folder. A damaged graph is left for the runtime to explain. */
export function externalDataOf(graph: string): string[] {
  const file = openSync(graph, 'r');
  const cursor = new Cursor(file);
  const locations = new Set<string>();

  function walk(message: Message, end: number, depth: number): void {
    if (depth > DEPTH_MAX) throw new Malformed();
    let key = '';
    for (const { field, length } of cursor.fields(end)) {
      const child = children[message][field];
      if (child) walk(child, cursor.at + length, depth + 1);
      else if (message === 'entry' && field === 1) key = cursor.text(length);
      else if (key === 'location' && field === 2) locations.add(cursor.text(length));
    }
  }

  try {
    walk('model', fstatSync(file).size, 0);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
  } finally {
    closeSync(file);
  }
  return [...locations].sort();
}
