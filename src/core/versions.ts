// Which versions of a model a call may name, and which one answers a call that names none.
import { type Catalogue, type ModelEntry, reportsOn, versionHealth } from './catalogue.ts';

/**
 * Settles what hosts disagree on, as they do during a rollout. `stored.models` is whatever was written last, and
 * stands only while no live host has loaded the model. `stored.versions` may hold some that are no longer offered.
 */
export function reconcile(stored: Catalogue): Catalogue {
  const { hosts } = stored;
  const lastingByName = new Map(stored.models.map((model) => [model.name, model]));
  const described = new Map([...stored.models, ...stored.versions].map((entry) => [entry.version, entry]));
  const names = new Set([...lastingByName.keys(), ...hosts.flatMap(({ models }) => Object.keys(models))]);
  const catalogue: Catalogue = { ...stored, models: [], versions: [] };

  for (const name of [...names].sort()) {
    const newestFirst = reportsOn(hosts, name)
      .flatMap(({ serving }) => serving ?? [])
      .sort((a, b) => b.since - a.since);
    const lasting = lastingByName.get(name);
    const leader = newestFirst.find(({ isProven }) => isProven) ?? lasting ?? newestFirst[0];
    if (!leader) continue;
    const sources = newestFirst.length > 0 ? newestFirst.toReversed() : [leader];
    const numbered = sources.flatMap(({ numbers }) => Object.entries(numbers ?? {}));
    // A host that has not read a folder yet does not hide one that has.
    const numbers = Object.fromEntries([...numbered, ...numbered.filter(([, version]) => version)]);
    const offered = [
      ...[leader, ...sources].map(({ version }) => version),
      ...sources.map(({ tensorVersion }) => tensorVersion),
    ];
    const versions = [...new Set([...offered, ...Object.values(numbers)])].flatMap((version) =>
      version
        ? { ...(described.get(version) ?? { name, version, task: null }), numbers, traffic: leader.traffic }
        : [],
    );
    catalogue.models.push(...versions.slice(0, 1));
    catalogue.versions.push(...versions);
  }
  return catalogue;
}

/** The number of a folder that holds this version. */
export function numberOf({ numbers = {} }: ModelEntry, version: string): string | undefined {
  return Object.keys(numbers).findLast((number) => numbers[number] === version);
}

/** The version for a call that names none, by `traffic`. One that cannot be loaded gives its share to the rest. */
export function chooseVersion({ versions, hosts }: Catalogue, model: ModelEntry, random: number): ModelEntry {
  if (!model.traffic) return model;
  const shares = Object.entries(model.traffic).flatMap(([number, weight]) => {
    const entry = versions.find(({ version }) => version === model.numbers?.[number]);
    return entry && weight > 0 && versionHealth(hosts, entry).state !== 'failed' ? { entry, weight } : [];
  });
  let point = random * shares.reduce((sum, { weight }) => sum + weight, 0);
  for (const { entry, weight } of shares) {
    if (point < weight) return entry;
    point -= weight;
  }
  return model;
}
