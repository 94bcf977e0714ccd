import { Accumulator } from '../../core/accumulator.ts';
import type { Report } from '../../core/job.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import releaseSource from './release.lua';

const release = new Script<{ ids: string[]; report?: string }, true>(releaseSource);

const GROUP_MAX = 256;

/** Reports callers who have stopped waiting. If a report is lost, the job's own deadline or retention ends it. */
export class Releases extends Accumulator<string[]> {
  /** With `report`, a job that has not finished is kept as one that failed so. */
  constructor(link: RedisLink, gatherMs: number, report?: Report) {
    super(gatherMs, Array, (ids) => link.run(release, { ids, report: report && JSON.stringify(report) }));
  }

  add(id: string): void {
    if (this.pending.push(id) === GROUP_MAX) this.flush();
  }
}
