// The bytes of request bodies that one process holds, and whose turn it is to hold more.

/** A body up to this size is not counted and never waits. An idle connection's own buffers are as large. */
export const SMALL_BYTES = 256 * 1024;
/** A body up to this size, such as one image, does not wait behind larger ones. */
export const MEDIUM_BYTES = 2 * 1024 * 1024;
/** The rest is kept for medium bodies. */
const LARGE_SHARE = 0.75;

export interface Holder {
  /** The name of its key. */
  readonly owner: string;
  bytes: number;
}

interface Ask {
  holder: Holder;
  bytes: number;
  grant(): void;
}

export class UploadBudget {
  #used = 0;
  readonly #usedByOwner = new Map<string, number>();
  readonly #asks = new Map<Holder, Ask>();

  constructor(readonly maxBytes: number) {}

  /** Calls `grant` once the holder has that many more bytes. */
  ask(holder: Holder, bytes: number, grant: () => void): void {
    this.#asks.set(holder, { holder, bytes, grant });
    this.#grantAll();
  }

  /** Also withdraws what the holder is asking for. */
  giveBack(holder: Holder, bytes: number): void {
    this.#asks.delete(holder);
    this.#add(holder, -Math.min(bytes, holder.bytes));
    this.#grantAll();
  }

  #add(holder: Holder, bytes: number): void {
    holder.bytes += bytes;
    this.#used += bytes;
    this.#usedByOwner.set(holder.owner, (this.#usedByOwner.get(holder.owner) ?? 0) + bytes);
  }

  #grantAll(): void {
    for (let ask = this.#next(); ask; ask = this.#next()) {
      this.#asks.delete(ask.holder);
      this.#add(ask.holder, ask.bytes);
      ask.grant();
    }
  }

  #next(): Ask | undefined {
    const asks = [...this.#asks.values()];
    // Those who have begun go first, then the key that holds least, then the oldest.
    const rankOf = ({ holder }: Ask) => (holder.bytes > 0 ? -1 : (this.#usedByOwner.get(holder.owner) ?? 0));
    asks.sort((a, b) => rankOf(a) - rankOf(b));
    // If every holder is waiting too, no bytes will come back, so one goes past the bound.
    if (asks.reduce((sum, { holder }) => sum + holder.bytes, 0) === this.#used) return asks[0];
    const large = asks.find(({ bytes }) => bytes > MEDIUM_BYTES);
    if (large && this.#used + large.bytes <= this.maxBytes * LARGE_SHARE) return large;
    const medium = asks.find(({ bytes }) => bytes <= MEDIUM_BYTES);
    return medium && this.#used + medium.bytes <= this.maxBytes ? medium : undefined;
  }
}
