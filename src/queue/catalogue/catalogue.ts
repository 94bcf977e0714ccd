import type { Catalogue } from '../../core/catalogue.ts';
import { parseJson } from '../../core/json.ts';
import { reconcile } from '../../core/versions.ts';
import type { RedisLink } from '../redis/link.ts';
import { type LuaList, listOf, Script } from '../scripts/script.ts';
import catalogueSource from './catalogue.lua';

type Stored = Record<Exclude<keyof Catalogue, 'paused'>, LuaList<string>> & {
  paused: Record<string, string>;
};
const catalogue = new Script<object, Stored>(catalogueSource);

function parseAll<T>(texts: LuaList<string>, nameOf: (entry: T) => string): T[] {
  const entries = listOf(texts).map((text) => parseJson(text) as T);
  return entries.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
}

/** `anyOlderFormat` is for a command that only looks: migrating would lock an older fleet out. */
export async function readCatalogue(
  link: RedisLink,
  options: { anyOlderFormat?: true } = {},
): Promise<Catalogue> {
  const { result } = await link.run(catalogue, options);
  return reconcile({
    versions: parseAll(result.versions, (entry) => entry.version),
    models: parseAll(result.models, (model) => model.name),
    upstreams: parseAll(result.upstreams, (upstream) => upstream.name),
    hosts: parseAll(result.hosts, (host) => host.id),
    paused: Object.fromEntries(Object.entries(result.paused).map(([target, at]) => [target, Number(at)])),
  });
}

/** Plain data, so that on Cloudflare it can outlive the request that read it. */
export interface CatalogueCache {
  latest?: { catalogue: Catalogue; readAt: number };
}
