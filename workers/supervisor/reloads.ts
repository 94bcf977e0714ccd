import type { HostStatus, ReloadOutcome } from '../../src/core/catalogue.ts';

/** The reloads that this host has been asked for. One that starts before another has ended shares its outcome. */
export class Reloads {
  latest: HostStatus['reload'];
  #waiting: string[] = [];

  constructor(readonly report: (id: string, outcome: ReloadOutcome) => Promise<void>) {}

  /** `id` is that of whoever asked through a gateway. */
  begin(id?: string): void {
    if (id) this.#waiting.push(id);
    this.latest = { status: 'reloading', at: Date.now() };
  }

  /** Call it with the state that is about to be published, and `flush` once it has been. */
  update(outcome: ReloadOutcome): void {
    if (this.latest?.status === 'reloading') this.latest = { ...outcome, at: this.latest.at };
  }

  flush(published: HostStatus['reload']): void {
    if (!published || published.status === 'reloading' || published !== this.latest) return;
    const { at: _, ...outcome } = published;
    for (const id of this.#waiting.splice(0)) this.report(id, outcome).catch(() => this.#waiting.push(id));
  }
}
