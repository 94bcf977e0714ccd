// A gateway's reading of streams. A reader's only state is a number, so any gateway can take it up.
import { invalidInput, SluiceError } from '../../core/errors.ts';
import { isFinal, isJobId } from '../../core/job.ts';
import { type ChunkPage, type ChunkQuery, type ChunkReader, chunksOfOutput } from '../../core/stream.ts';
import { readWhole } from '../jobs/read.ts';
import type { View } from '../jobs/record.ts';
import type { RedisLink } from '../redis/link.ts';
import type { ResultWaiters } from '../results/result-waiters.ts';
import { Script } from '../scripts/script.ts';
import readSource from './read.lua';

const read = new Script<
  { id: string; owner?: string; after: number; channel?: string; renewMs?: number },
  { view: View; last: number; entries: number } | false
>(readSource);

export class RedisChunkReader implements ChunkReader {
  #isClosed = false;

  constructor(
    readonly link: RedisLink,
    readonly waiters: ResultWaiters,
    readonly notFound: (id: string) => SluiceError,
    readonly release: ChunkReader['release'],
  ) {}

  async read(query: ChunkQuery): Promise<ChunkPage> {
    const { id, timeoutMs, onHangUp } = query;
    const waiter = this.waiters.add(id, { timeoutMs, onHangUp, onChunk: () => waiter.leave() });
    try {
      const page = await this.#readPage(query, this.waiters.channel.address);
      if (page.chunks.length > 0 || isFinal(page.job)) return page;
      await this.waiters.waitFor(waiter, page.job);
    } finally {
      waiter.leave();
    }
    return this.#readPage(query);
  }

  close(): void {
    this.#isClosed = true;
  }

  async #readPage({ id, owner, after, renewMs }: ChunkQuery, channel?: string): Promise<ChunkPage> {
    if (this.#isClosed) {
      const message = 'This gateway stopped before the stream ended.';
      throw new SluiceError('not_ready', message, { retryAfterMs: 1000 });
    }
    if (!isJobId(id)) throw this.notFound(id);
    const request = { id, owner: owner ?? undefined, after, channel, renewMs };
    const { result, attached } = await this.link.run(read, request);
    const job = result && (await readWhole(this.link, result.view, attached));
    if (!result || !job) throw this.notFound(id);

    const stored = result.view.job.chunks ?? 0;
    if (job.output) {
      const all = chunksOfOutput(job.output, job.report?.isChunkList ?? false);
      return { job, after: Math.min(after, all.length), chunks: all.slice(after) };
    }
    if (after > stored) {
      if (isFinal(job)) return { job, after: stored, chunks: [] };
      throw invalidInput('Last-Event-ID', `the id of one of the ${stored} events so far`, String(after));
    }
    const lines = attached.slice(attached.length - result.entries).flatMap((entry) => `${entry}`.split('\n'));
    // The first entry may begin with chunks that the reader has had.
    const chunks = lines.slice(lines.length - (result.last - after));
    return { job: result.last < stored ? { ...job, state: 'running' } : job, after, chunks };
  }
}
