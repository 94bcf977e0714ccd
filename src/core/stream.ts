// A job's output in parts. A chunk is one JSON text with no line break, and chunks are numbered from 1.
import { decodeText } from './bytes.ts';
import type { Job } from './job.ts';
import type { Wait } from './job-store.ts';
import { type Json, parseJson, stringifyJson } from './json.ts';

export interface ChunkPage {
  /** It is given as final only with its last chunks. */
  job: Job;
  /** How many chunks come before these. */
  after: number;
  chunks: string[];
}

export interface ChunkQuery extends Pick<Wait, 'timeoutMs' | 'onHangUp'> {
  id: string;
  /** Null skips the check of ownership. */
  owner: string | null;
  after: number;
  /** Keeps a plain call alive for this long from now, since its caller is still reading. */
  renewMs?: number;
}

export interface ChunkReader {
  /** Waits for at least one chunk, or the job's end. If the wait ends first, the page is empty. */
  read(query: ChunkQuery): Promise<ChunkPage>;
  /** Its reader is done. A result may then go early, and an unfinished plain call is withdrawn. */
  release(id: string, hasTimedOut?: boolean): void;
}

/** For a result that was never stored in parts, such as one from the cache. Any but a generator's is one chunk. */
export function chunksOfOutput(output: Uint8Array, isChunkList: boolean): string[] {
  if (isChunkList) return (parseJson(output) as Json[]).map((chunk) => stringifyJson(chunk));
  return [decodeText(output)];
}

/** One server-sent event. The format has no way to carry a carriage return, which becomes a line feed. */
export function serverSentEvent(name: string, id: number, data: string): string {
  return `event: ${name}\nid: ${id}\ndata: ${data.replace(/\r\n?|\n/g, '\ndata: ')}\n\n`;
}
