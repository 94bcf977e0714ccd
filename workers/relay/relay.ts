// A relay worker: takes a turn at every upstream that has calls waiting.
import type { Target } from '../../src/core/job.ts';
import { limits } from '../../src/core/limits.ts';
import type { RedisLink } from '../../src/queue/redis/link.ts';
import { type Standings, TurnDesk } from '../../src/queue/leases/lease-client.ts';
import { Bell } from '../../src/core/wakeup.ts';
import { Dispatch } from './relay-loop.ts';
import type { Upstream } from './upstream.ts';

export class Relay {
  readonly #desk: TurnDesk;
  readonly #bell = new Bell();
  readonly #upstreams: Map<Target, Upstream>;
  readonly #dispatches = new Map<Target, Dispatch>();
  readonly #running: Promise<void>;
  #stopping = false;

  constructor(
    link: RedisLink,
    workerId: string,
    upstreams: Upstream[],
    readonly onAlive: () => void,
  ) {
    this.#upstreams = new Map(upstreams.map((upstream) => [upstream.target, upstream]));
    this.#desk = new TurnDesk(link, workerId, (target) => {
      if (!target || (this.#upstreams.has(target) && !this.#dispatches.has(target))) this.#bell.ring();
    });
    this.#running = this.#run();
  }

  /** Finishes the calls in flight, and hands back the rest. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.#bell.ring();
    for (const dispatch of this.#dispatches.values()) dispatch.close();
    await this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stopping || this.#dispatches.size > 0) {
      // The connection logs its own outages.
      const restMs = await this.#survey().catch(() => limits.tickMs / 4);
      if (!this.#stopping || this.#dispatches.size > 0) await this.#bell.sleep(restMs);
    }
  }

  /** Resolves with how long to rest, if no offer comes. */
  async #survey(): Promise<number> {
    const standing = this.#stopping ? 'unable' : 'resident';
    const standings: Standings = Object.fromEntries(
      [...this.#upstreams.keys()].map((target) => [target, standing]),
    );
    const demands = await this.#desk.survey(standings);
    this.onAlive();
    const unserved = demands.filter(({ target }) => !this.#dispatches.has(target));
    for (const { target, offered } of unserved) if (offered && !this.#stopping) await this.#serve(target);
    return Math.min(limits.tickMs, ...unserved.map(({ nextStartMs }) => nextStartMs ?? Infinity));
  }

  async #serve(target: Target): Promise<void> {
    const upstream = this.#upstreams.get(target);
    const turn = upstream && (await this.#desk.take(target));
    if (!turn) return;
    const dispatch = new Dispatch(turn, upstream);
    if (this.#stopping) dispatch.close();
    this.#dispatches.set(target, dispatch);
    void dispatch.done.then(() => {
      this.#dispatches.delete(target);
      this.#bell.ring();
    });
  }
}
