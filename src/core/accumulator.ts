/** Gathers changes in a `Pending`, and writes them together `delayMs` after the first. A failed write is dropped. */
export class Accumulator<Pending> {
  #pending: Pending | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    readonly delayMs: number,
    readonly create: () => Pending,
    readonly write: (pending: Pending) => Promise<unknown>,
  ) {}

  get pending(): Pending {
    this.#timer ??= setTimeout(() => this.flush(), this.delayMs);
    this.#pending ??= this.create();
    return this.#pending;
  }

  /** For a caller that will write them itself. */
  take(): Pending | undefined {
    const pending = this.#pending;
    clearTimeout(this.#timer);
    this.#timer = this.#pending = undefined;
    return pending;
  }

  async flush(): Promise<void> {
    const pending = this.take();
    if (pending) await this.write(pending).catch(() => {});
  }
}
