// Frames over a stream between two processes of one host.
import type { Writable } from 'node:stream';
import { frameParts } from '../core/tensor/frame.ts';
import type { Tensors } from '../core/tensor/tensor.ts';

/** One system call, with no copy of the tensors. */
export function writeFrame(stream: Writable, tensors: Tensors, head: unknown): void {
  stream.cork();
  for (const part of frameParts(tensors, head)) stream.write(part);
  stream.uncork();
}

/** Returns a listener for a stream's chunks. A frame that arrives in one chunk is not copied. */
export function frameReader(onFrame: (frame: Uint8Array) => void): (chunk: Buffer) => void {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = 4;
  return (chunk) => {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= needed) {
      const bytes = chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, held);
      const length = Math.max(4, bytes.readUInt32LE(0));
      const isWhole = held >= length;
      const rest = isWhole ? bytes.subarray(length) : bytes;
      chunks = rest.length > 0 ? [rest] : [];
      held = rest.length;
      needed = isWhole ? 4 : length;
      if (isWhole) onFrame(new Uint8Array(bytes.buffer, bytes.byteOffset, length));
    }
  };
}
