/** Wakes one sleeping loop. A wake-up that comes while it is awake cuts its next sleep short. */
export class Wakeup {
  #isDue = false;
  #resolve: (() => void) | undefined;

  readonly wake = (): void => {
    this.#isDue = true;
    this.#resolve?.();
  };

  async sleep(ms: number): Promise<void> {
    if (!this.#isDue) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((resolve) => {
        this.#resolve = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    this.#isDue = false;
  }
}
