// A relay worker: takes a lease at every upstream that has calls waiting.
import type { Target } from '../../src/core/job.ts';
import { limits } from '../../src/core/limits.ts';
import { Wakeup } from '../../src/core/wakeup.ts';
import { type Availabilities, LeaseClient } from '../../src/queue/leases/lease-client.ts';
import type { RedisLink } from '../../src/queue/redis/link.ts';
import { RelayLoop } from './relay-loop.ts';
import type { Upstream } from './upstream.ts';

export class Relay {
  readonly #leases: LeaseClient;
  readonly #wakeup = new Wakeup();
  readonly #upstreams: Map<Target, Upstream>;
  readonly #loops = new Map<Target, RelayLoop>();
  readonly #running: Promise<void>;
  #stopping = false;

  constructor(
    link: RedisLink,
    workerId: string,
    upstreams: Upstream[],
    readonly onAlive: () => void,
  ) {
    this.#upstreams = new Map(upstreams.map((upstream) => [upstream.target, upstream]));
    this.#leases = new LeaseClient(link, workerId, (target) => {
      if (!target || (this.#upstreams.has(target) && !this.#loops.has(target))) this.#wakeup.wake();
    });
    this.#running = this.#run();
  }

  /** Finishes the calls in flight, and hands back the rest. */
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
      [...this.#upstreams.keys()].map((target) => [target, standing]),
    );
    const demands = await this.#leases.pollDemand(standings);
    this.onAlive();
    const unserved = demands.filter(({ target }) => !this.#loops.has(target));
    for (const { target, offered } of unserved) if (offered && !this.#stopping) await this.#serve(target);
    return Math.min(limits.tickMs, ...unserved.map(({ nextStartMs }) => nextStartMs ?? Infinity));
  }

  async #serve(target: Target): Promise<void> {
    const upstream = this.#upstreams.get(target);
    const lease = upstream && (await this.#leases.take(target));
    if (!lease) return;
    const loop = new RelayLoop(lease, upstream);
    if (this.#stopping) loop.close();
    this.#loops.set(target, loop);
    void loop.done.then(() => {
      this.#loops.delete(target);
      this.#wakeup.wake();
    });
  }
}
