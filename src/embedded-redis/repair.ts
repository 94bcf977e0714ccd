// After a power cut a file can be longer than what reached the disk, and the rest reads as zeros.
// Redis drops a last command that is cut short, but will not start on those.
import { copyFile, type FileHandle, open, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Log } from '../core/log.ts';

const BLOCK_BYTES = 64 * 1024;
const NEWLINE = 10;

/** Redis 7 and Valkey keep numbered files in a folder; Redis 6 keeps one. */
async function lastAppendedIn(folder: string): Promise<string> {
  const numbered = join(folder, 'appendonlydir');
  const numberOf = (name: string) => Number(/\.(\d+)\.incr\.aof$/.exec(name)?.[1] ?? 0);
  const names = await readdir(numbered).catch(() => []);
  const [last] = names.filter(numberOf).sort((a, b) => numberOf(b) - numberOf(a));
  return last ? join(numbered, last) : join(folder, 'appendonly.aof');
}

async function readBefore(file: FileHandle, end: number, bytes: number): Promise<Buffer> {
  const block = Buffer.alloc(Math.min(bytes, end));
  await file.read(block, 0, block.length, end - block.length);
  return block;
}

async function endOfLastLine(file: FileHandle, size: number): Promise<number> {
  for (let end = size; end > 0; end -= BLOCK_BYTES) {
    const block = await readBefore(file, end, BLOCK_BYTES);
    const at = block.lastIndexOf(NEWLINE);
    if (at >= 0) return end - block.length + at + 1;
  }
  return 0;
}

/** Cuts zeros off the end of the append-only file in `folder`, after copying it. Redis must not be running. */
export async function repairAppendOnlyFile(folder: string, log: Log): Promise<void> {
  const path = await lastAppendedIn(folder);
  // If it exists and cannot be opened, Redis will say so.
  const file = await open(path, 'r+').catch(() => undefined);
  if (!file) return;
  try {
    const { size } = await file.stat();
    // Every whole command ends with a newline.
    if ((await readBefore(file, size, 1))[0] !== 0) return;
    const copy = join(folder, `${basename(path)}.damaged-${Date.now()}`);
    await copyFile(path, copy);
    const end = await endOfLastLine(file, size);
    await file.truncate(end);
    log.warn(
      { removedBytes: size - end },
      `Redis's append-only file ended in zeros, as after a power cut, and they were removed. The last jobs before the cut may be lost; redis.durability = "fsync" prevents that. The file as it was is in ${copy}, which you can delete.`,
    );
  } finally {
    await file.close();
  }
}
