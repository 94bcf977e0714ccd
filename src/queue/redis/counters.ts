import { limits } from '../../core/limits.ts';
import type { RedisLink } from './link.ts';

/** Adds to the shared counters a few times a second. A crash or an outage loses the latest counts. */
export class Counters {
  #amounts = new Map<string, number>();
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(readonly link: RedisLink) {}

  add(counter: string, amount: number): void {
    this.#amounts.set(counter, (this.#amounts.get(counter) ?? 0) + amount);
    this.#timer ??= setTimeout(() => this.flush(), limits.tickMs / 4);
  }

  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const amounts = [...this.#amounts];
    this.#amounts.clear();
    if (amounts.length === 0) return;
    const { connection, keys } = this.link;
    await connection
      .call((client) =>
        client.pipeline(amounts.map(([name, by]) => ['hincrbyfloat', keys.counters, name, by])).exec(),
      )
      .catch(() => {});
  }
}
