import type { RedisLink } from './link.ts';
import releaseSource from './lua/release.lua';
import { Script } from './script.ts';

const release = new Script<{ ids: string[] }, true>(releaseSource);

/** Long enough to gather many, and to stay out of the way of the caller's next request. */
const GATHER_MS = 10;
const GROUP_MAX = 256;

/** Reports callers who have stopped waiting. If a report is lost, the job's own deadline or retention ends it. */
export class Releases {
  #ids: string[] = [];
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(readonly link: RedisLink) {}

  add(id: string): void {
    if (this.#ids.push(id) === GROUP_MAX) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const ids = this.#ids.splice(0);
    if (ids.length > 0) await this.link.run(release, { ids }).catch(() => {});
  }
}
