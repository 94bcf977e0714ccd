import type { Duplex } from 'node:stream';
import { concatBytes } from '../core/bytes.ts';
import { decodeFrame } from '../core/tensor/frame.ts';
import { frameReader, writeFrame } from './frames.ts';

type Listing<Message> = [message: Message, byteLength: number][];

const NO_BYTES = new Uint8Array();

/** JSON messages, each with raw bytes. Those sent in one pass of the event loop share a frame and a system call. */
export class MessageChannel<Out, In> {
  #listing: Listing<Out> = [];
  #parts: Uint8Array[] = [];

  constructor(
    readonly socket: Duplex,
    onMessage: (message: In, bytes: Uint8Array) => void,
  ) {
    const read = frameReader((frame) => {
      const { head, tensors } = decodeFrame<Listing<In>>(frame);
      const bytes = tensors.bytes?.bytes ?? NO_BYTES;
      let at = 0;
      for (const [message, length] of head) {
        onMessage(message, bytes.subarray(at, at + length));
        at += length;
      }
    });
    // A broken socket also closes, which is what its owner listens for.
    socket.on('data', read).on('error', () => {});
  }

  send(message: Out, bytes: Uint8Array = NO_BYTES): void {
    if (this.#listing.push([message, bytes.length]) === 1) setImmediate(this.#flush);
    if (bytes.length > 0) this.#parts.push(bytes);
  }

  readonly #flush = (): void => {
    const [listing, bytes] = [this.#listing, concatBytes(this.#parts)];
    this.#listing = [];
    this.#parts = [];
    if (this.socket.writable)
      writeFrame(this.socket, { bytes: { type: 'uint8', shape: [bytes.length], bytes } }, listing);
  };
}
