import type { ReloadOutcome } from '../../core/catalogue.ts';
import { newJobId, type Target } from '../../core/job.ts';
import type { Administration } from '../../core/job-store.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import forgetSource from './forget.lua';
import reloadSource from './reload.lua';
import removal from './removal.lua';

/** What a gateway publishes to every supervisor. */
export type HostRequest = { type: 'reload'; id: string } | { type: 'load'; name: string; version: string };

const forget = new Script<{ target: Target }, true>(removal + forgetSource);
const reload = new Script<{ id: string; outcomes: Record<string, string> }, Record<string, string> | false>(
  reloadSource,
);

/** Stores any outcomes given, by host, and gives all that the reload has. */
export async function updateReload(link: RedisLink, id: string, outcomes: Record<string, ReloadOutcome>) {
  const texts = Object.entries(outcomes).map(([host, outcome]) => [host, JSON.stringify(outcome)]);
  const { result } = await link.run(reload, { id, outcomes: Object.fromEntries(texts) });
  if (!result) return undefined;
  const stored = Object.entries(result).map(([host, text]): [string, ReloadOutcome] => [
    host,
    JSON.parse(text),
  ]);
  return Object.fromEntries(stored);
}

export class RedisAdministration implements Administration {
  constructor(readonly link: RedisLink) {}

  async requestReload(hostIds: string[]): Promise<string> {
    const id = newJobId();
    await updateReload(
      this.link,
      id,
      Object.fromEntries(hostIds.map((host) => [host, { status: 'reloading' }])),
    );
    await this.#ask({ type: 'reload', id });
    return id;
  }

  readReload(id: string): Promise<Record<string, ReloadOutcome> | undefined> {
    return updateReload(this.link, id, {});
  }

  requestLoad(name: string, version: string): Promise<void> {
    return this.#ask({ type: 'load', name, version });
  }

  async forget(target: Target): Promise<void> {
    await this.link.run(forget, { target });
  }

  async #ask(request: HostRequest): Promise<void> {
    await this.link.connection.call((client) =>
      client.publish(this.link.keys.reload, JSON.stringify(request)),
    );
  }
}
