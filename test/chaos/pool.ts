/** Runs tasks side by side. None may reject. */
export class Pool {
  #running = new Set();
  #onEnd = () => {};

  add(task) {
    this.#running.add(task);
    task.then(() => this.#running.delete(task) && this.#onEnd());
  }

  /** Resolves once fewer than `size` are running, or at `deadline`. */
  async below(size, deadline) {
    while (this.#running.size >= size && Date.now() < deadline) {
      await new Promise((resolve) => {
        this.#onEnd = resolve;
        setTimeout(resolve, 250);
      });
    }
  }
}
