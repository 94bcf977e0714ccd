// The ONNX engine. It has one thing to do at a time, so it blocks on its socket instead of polling it.
import { readSync, writevSync } from 'node:fs';
import { messageOf } from '../../src/core/errors.ts';
import { decodeFrame, frameParts } from '../../src/core/tensor/frame.ts';
import type { Tensors } from '../../src/core/tensor/tensor.ts';
import { ignoreGroupSignals } from '../process/signals.ts';
import { loadGraph, UnservableGraph } from './onnx.ts';
import { CHANNEL_FD, type Failure, type Load, type Loaded, type Ran } from './protocol.ts';

/** Reused for every request, and aligned, so the runtime reads its inputs where they landed. */
let inbox = Buffer.allocUnsafeSlow(65_536);

function receive(): Uint8Array | null {
  let filled = 0;
  for (let length = 4; filled < length; ) {
    const count = readSync(CHANNEL_FD, inbox, filled, inbox.length - filled, null);
    if (count === 0) return null;
    filled += count;
    if (filled >= 4) length = inbox.readUInt32LE(0);
    if (length > inbox.length) {
      const larger = Buffer.allocUnsafeSlow(length);
      inbox.copy(larger, 0, 0, filled);
      inbox = larger;
    }
  }
  return inbox.subarray(0, filled);
}

function reply(head: Loaded | Ran | Failure | null, tensors: Tensors = {}): void {
  let parts = frameParts(tensors, head);
  while (parts.length > 0) {
    let written = writevSync(CHANNEL_FD, parts);
    // A signal can cut a write short.
    parts = parts.flatMap((part) => {
      const rest = part.subarray(written);
      written = Math.max(0, written - part.length);
      return rest.length > 0 ? [rest] : [];
    });
  }
}

function cpuMsSince(before: NodeJS.CpuUsage): number {
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

async function serve(load: Load): Promise<void> {
  const graph = await loadGraph(load).catch((error: unknown) => {
    console.error(messageOf(error));
    reply({ error: messageOf(error), fix: error instanceof UnservableGraph ? error.fix : undefined });
    process.exitCode = 1;
  });
  if (!graph) return;
  reply({ signature: graph.signature, takesJson: false, examples: '[]' });
  for (let frame = receive(); frame; frame = receive()) {
    const before = process.cpuUsage();
    await graph.run(decodeFrame(frame).tensors).then(
      (outputs) => reply(load.provider === 'cpu' ? { cpuMs: cpuMsSince(before) } : null, outputs),
      (error: unknown) => reply({ error: messageOf(error) }),
    );
  }
  await graph.release();
}

ignoreGroupSignals();

const first = receive();
if (first) await serve(decodeFrame<Load>(first).head);
