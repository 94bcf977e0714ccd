import { limits } from '../../core/limits.ts';
import { redisUnavailable } from './connection.ts';

interface Entry<Item, Result> {
  item: Item;
  bytes: number;
  resolve(outcome: Result): void;
  reject(error: unknown): void;
}

/** Lets the items that arrive while one write is in flight share the next. There is no timer. */
export class GroupWriter<Item, Result> {
  #waiting: Entry<Item, Result>[] = [];
  #waitingBytes = 0;
  #writing = false;

  constructor(readonly write: (items: Item[]) => Promise<Result[]>) {}

  add(item: Item, bytes: number): Promise<Result> {
    if (this.#waitingBytes > limits.unwrittenBytesMax)
      return Promise.reject(redisUnavailable('it is too far behind'));
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, bytes, resolve, reject });
      this.#waitingBytes += bytes;
      if (this.#writing) return;
      this.#writing = true;
      // Requests that the event loop has already read join this first write too.
      setImmediate(() => this.#drain());
    });
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      const group = this.#takeGroup();
      try {
        const outcomes = await this.write(group.map(({ item }) => item));
        for (const [index, outcome] of outcomes.entries()) group[index]?.resolve(outcome);
      } catch (error) {
        // Those behind have waited as long, and would only wait again for the same news.
        for (const { reject } of [...group, ...this.#waiting.splice(0)]) reject(error);
        this.#waitingBytes = 0;
      }
    }
    this.#writing = false;
  }

  #takeGroup(): Entry<Item, Result>[] {
    let count = 0;
    let bytes = 0;
    for (const entry of this.#waiting) {
      if (count === limits.jobsPerWriteMax || (count > 0 && bytes + entry.bytes > limits.bytesPerWriteMax))
        break;
      count++;
      bytes += entry.bytes;
    }
    this.#waitingBytes -= bytes;
    return this.#waiting.splice(0, count);
  }
}
