// Walks a protobuf file forwards, and seeks past what is not read.
import { readSync } from 'node:fs';

const wire = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 };
const WINDOW_BYTES = 16 * 1024;

export class Malformed extends Error {}

export class Cursor {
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
