import type { Job } from '../../core/job.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import readSource from './read.lua';
import { jobOf, type View } from './record.ts';

interface ReadRequest {
  ids: string[];
  owner?: string;
  /** Hears when an unfinished one ends. */
  channel?: string;
  /** The caller is getting the result, so it may go early if memory runs short. */
  collect?: boolean;
}

const read = new Script<ReadRequest, (View | false)[]>(readSource);

export async function readJobs(link: RedisLink, request: ReadRequest): Promise<(Job | null)[]> {
  const { result, attached } = await link.run(read, request);
  return result.map((view) => (view ? jobOf(view, attached) : null));
}
