// One file from the hub to its blob: resumed, verified, and safe beside another process doing the same.
//
// Everyone writes the same bytes at the same offsets of one partial file, and nobody truncates it.
// Whoever reaches its end verifies a private copy, so no later write can touch what is published.
import { constants, copyFile, mkdir, open, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Response } from 'undici';
import { hashFile, sizeOf } from './files.ts';
import { publish } from './hub-cache.ts';
import type { HubFile } from './hub-client.ts';

export interface Download {
  file: HubFile;
  blob: string;
  request(fromByte: number): Promise<Response>;
  onBytes(receivedBytes: number): void;
  signal: AbortSignal | undefined;
}

export const partialOf = (blob: string): string => `${blob}.partial`;

const isMissing = (error: unknown) => error instanceof Error && 'code' in error && error.code === 'ENOENT';

async function receive({ file, request, onBytes }: Download, partial: string): Promise<void> {
  const handle = await open(partial, constants.O_WRONLY | constants.O_CREAT);
  try {
    const { size: held } = await handle.stat();
    if (held >= file.size) return;
    const response = await request(held);
    let at = response.status === 206 ? held : 0;
    for await (const chunk of response.body ?? []) {
      if (at + chunk.length > file.size) throw new Error(`it sent more than the listed ${file.size} bytes`);
      onBytes(at);
      for (let done = 0; done < chunk.length; ) {
        done += (await handle.write(chunk, done, chunk.length - done, at + done)).bytesWritten;
      }
      at += chunk.length;
    }
    if (at < file.size) throw new Error(`it stopped after ${at} of ${file.size} bytes`);
  } finally {
    await handle.close();
  }
}

async function verify({ file, signal }: Download, partial: string, draft: string): Promise<void> {
  await copyFile(partial, draft, constants.COPYFILE_FICLONE);
  const asGit = file.oid.length === 40 ? { algorithm: 'sha1', prefix: `blob ${file.size}\0` } : {};
  const isSound = (await hashFile(draft, { ...asGit, signal })) === file.oid;
  if (isSound) return;
  await rm(partial, { force: true });
  throw new Error('its bytes did not match their checksum');
}

/** One attempt. What arrived is kept for the next, unless it proved wrong. */
export async function download(job: Download): Promise<void> {
  const { file, blob } = job;
  const isDone = () => sizeOf(blob) === file.size;
  if (isDone()) return;
  const partial = partialOf(blob);
  await mkdir(dirname(blob), { recursive: true });
  try {
    await receive(job, partial);
    if (!isDone()) await publish(blob, (draft) => verify(job, partial, draft));
  } catch (error) {
    // Another process takes the partial file away when it finishes, or finds it wrong.
    if (!isDone()) throw isMissing(error) ? new Error('another process discarded it') : error;
  }
  await rm(partial, { force: true });
  job.onBytes(file.size);
}
