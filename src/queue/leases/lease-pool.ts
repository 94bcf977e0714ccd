// For a worker that needs no slice: takes a lease at every one of its targets that has jobs waiting.
import type { Target } from '../../core/job.ts';
import { limits } from '../../core/limits.ts';
import { Wakeup } from '../../core/wakeup.ts';
import type { RedisLink } from '../redis/link.ts';
import type { Lease } from './lease.ts';
import { type Availabilities, LeaseClient } from './lease-client.ts';
import type { LeaseLoop } from './lease-loop.ts';

export interface PoolWork {
  targets(): Target[];
  loopFor(lease: Lease): LeaseLoop;
  /** Called each time that Redis has been reached. */
  onAlive(): void;
}

export class LeasePool {
  readonly #leases: LeaseClient;
  readonly #wakeup = new Wakeup();
  readonly #loops = new Map<Target, LeaseLoop>();
  readonly #running: Promise<void>;
  #stopping = false;

  constructor(
    link: RedisLink,
    workerId: string,
    readonly work: PoolWork,
  ) {
    this.#leases = new LeaseClient(link, workerId, (target) => {
      if (!target || (work.targets().includes(target) && !this.#loops.has(target))) this.#wakeup.wake();
    });
    this.#running = this.#run();
  }

  /** Call it when the targets have changed. */
  refresh(): void {
    const targets = this.work.targets();
    for (const [target, loop] of this.#loops) if (!targets.includes(target)) loop.close();
    this.#wakeup.wake();
  }

  /** Resolves once every loop has closed. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.#wakeup.wake();
    for (const loop of this.#loops.values()) loop.close();
    await this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stopping || this.#loops.size > 0) {
      // The connection logs its own outages.
      const restMs = await this.#pollDemand().catch(() => limits.tickMs / 4);
      if (!this.#stopping || this.#loops.size > 0) await this.#wakeup.sleep(restMs);
    }
  }

  /** Resolves with how long to rest, if no offer comes. */
  async #pollDemand(): Promise<number> {
    const standing = this.#stopping ? 'unable' : 'resident';
    const standings: Availabilities = Object.fromEntries(
      this.work.targets().map((target) => [target, standing]),
    );
    const demands = await this.#leases.pollDemand(standings);
    this.work.onAlive();
    const unserved = demands.filter(({ target }) => !this.#loops.has(target));
    for (const { target, offered } of unserved) if (offered && !this.#stopping) await this.#serve(target);
    return Math.min(limits.tickMs, ...unserved.map(({ nextStartMs }) => nextStartMs ?? Infinity));
  }

  async #serve(target: Target): Promise<void> {
    const lease = await this.#leases.take(target);
    if (!lease) return;
    const loop = this.work.loopFor(lease);
    if (this.#stopping) loop.close();
    this.#loops.set(target, loop);
    void loop.done.then(() => {
      this.#loops.delete(target);
      this.#wakeup.wake();
    });
  }
}
