import type { RedisLink } from '../redis/link.ts';
import releaseSource from './release.lua';
import { Script } from '../scripts/script.ts';

const release = new Script<{ ids: string[] }, true>(releaseSource);

const GROUP_MAX = 256;

/** Reports callers who have stopped waiting. If a report is lost, the job's own deadline or retention ends it. */
export class Releases {
  #ids: string[] = [];
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    readonly link: RedisLink,
    readonly gatherMs: number,
  ) {}

  add(id: string): void {
    if (this.#ids.push(id) === GROUP_MAX) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), this.gatherMs);
  }

  /** For a script that is about to run anyway, and can report them. */
  take(): string[] {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#ids.splice(0);
  }

  async flush(): Promise<void> {
    const ids = this.take();
    if (ids.length > 0) await this.link.run(release, { ids }).catch(() => {});
  }
}
