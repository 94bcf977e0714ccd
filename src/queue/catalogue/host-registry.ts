import type { Catalogue, HostStatus, ModelEntry, UpstreamEntry } from '../../core/catalogue.ts';
import { stringifyJson } from '../../core/json.ts';
import { limits } from '../../core/limits.ts';
import { keepSweeping, sweep } from '../jobs/sweep.ts';
import { Counters } from '../redis/counters.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import { readCatalogue } from './catalogue.ts';
import publishSource from './publish.lua';

export interface Publication {
  /** The same across restarts of one configuration, so that entries it drops are removed. */
  publisher: string;
  host: HostStatus;
  models: ModelEntry[];
  upstreams: UpstreamEntry[];
}

type Entries = Record<string, string>;
const publish = new Script<
  {
    host: string;
    report?: string;
    presenceMs?: number;
    publisher?: string;
    models?: Entries;
    upstreams?: Entries;
  },
  true
>(publishSource);

const byName = (entries: { name: string }[]): Entries =>
  Object.fromEntries(entries.map((entry) => [entry.name, stringifyJson(entry)]));

/** A supervisor's side of Redis. */
export class HostRegistry {
  readonly counters: Counters;
  #stopSweeping: (() => void) | undefined;

  constructor(readonly link: RedisLink) {
    this.counters = new Counters(link);
  }

  async publish({ publisher, host, models, upstreams }: Publication): Promise<void> {
    await this.link.run(publish, {
      host: host.id,
      report: JSON.stringify(host),
      presenceMs: limits.presenceMs,
      publisher,
      models: byName(models),
      upstreams: byName(upstreams),
    });
  }

  /** Ends the host's report; its catalogue entries stay. */
  async withdraw(hostId: string): Promise<void> {
    await this.link.run(publish, { host: hostId });
  }

  /** Puts a dead worker's jobs back in their lanes without waiting for its leases to lapse. */
  revoke(workerId: string): Promise<void> {
    return sweep(this.link, workerId);
  }

  catalogue(): Promise<Catalogue> {
    return readCatalogue(this.link);
  }

  onReload(reload: () => void): void {
    this.link.subscribe(this.link.keys.reload, { onMessage: () => reload() });
  }

  startSweeping(): void {
    this.#stopSweeping ??= keepSweeping(this.link);
  }

  /** Leaves the link open. */
  async close(): Promise<void> {
    this.#stopSweeping?.();
    await this.counters.flush();
  }
}
