import type { ReloadOutcome } from '../../core/catalogue.ts';
import { newJobId, type Target } from '../../core/job.ts';
import type { Administration } from '../../core/job-store.ts';
import type { RedisLink } from '../redis/link.ts';
import { type LuaList, listOf, Script } from '../scripts/script.ts';
import forgetSource from './forget.lua';
import gatewaysSource from './gateways.lua';
import pauseSource from './pause.lua';
import reloadSource from './reload.lua';
import removal from './removal.lua';

/** What a gateway publishes to every supervisor. */
export type HostRequest = { type: 'reload'; id: string } | { type: 'load'; name: string; version: string };

const forget = new Script<{ target: Target }, true>(removal + forgetSource);
const gateways = new Script<{ reload?: string }, LuaList<string>>(gatewaysSource);
const pause = new Script<{ target: Target; isPaused: boolean }, number | false>(removal + pauseSource);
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

  async requestReload(asked: string[]): Promise<string> {
    const id = newJobId();
    await updateReload(
      this.link,
      id,
      Object.fromEntries(asked.map((each) => [each, { status: 'reloading' }])),
    );
    await Promise.all([this.#ask({ type: 'reload', id }), this.requestKeys(id)]);
    return id;
  }

  /** Asks only the gateways, which read only their keys. */
  async requestKeys(id = newJobId()): Promise<void> {
    await this.link.run(gateways, { reload: id });
  }

  async gateways(): Promise<string[]> {
    return listOf((await this.link.run(gateways, {})).result);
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

  async setPaused(target: Target, isPaused: boolean): Promise<number | undefined> {
    return (await this.link.run(pause, { target, isPaused })).result || undefined;
  }

  async #ask(request: HostRequest): Promise<void> {
    await this.link.connection.call((client) =>
      client.publish(this.link.keys.reload, JSON.stringify(request)),
    );
  }
}
