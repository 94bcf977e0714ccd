// Whether a Redis can keep our promises. It asks INFO, since hosted services refuse CONFIG.
import type { RedisLink } from './link.ts';

/** Each is a sentence with its remedy. `info` is the reply to INFO. */
export function concernsIn(info: string): string[] {
  const field = (name: string) => new RegExp(`^${name}:(.*?)\\r?$`, 'm').exec(info)?.[1];
  const [version, policy] = [field('redis_version'), field('maxmemory_policy')];
  const [major = 0, minor = 0] = version?.split('.').map(Number) ?? [];
  const concerns = [
    version && (major < 6 || (major === 6 && minor < 2)) && `It is version ${version}; use 6.2 or later.`,
    policy &&
      policy !== 'noeviction' &&
      `Its maxmemory-policy is ${policy}, so it may drop jobs or leases when full; set noeviction.`,
    field('aof_enabled') === '0' &&
      'It keeps no append-only file, so a restart loses accepted jobs; set appendonly yes.',
  ];
  return concerns.flatMap((concern) => concern || []);
}

/** Rejects with `redis_unavailable` if Redis cannot be reached. */
export async function inspectRedis(link: RedisLink): Promise<string[]> {
  const info = await link.connection.call((client) => client.info().catch(() => null));
  if (info === null) return ['It refuses INFO, so its eviction and persistence cannot be checked.'];
  return concernsIn(info);
}

/** One warning, however many concerns there are. */
export async function warnAboutRedis(link: RedisLink): Promise<void> {
  const concerns = await inspectRedis(link);
  if (concerns.length > 0) link.log.warn({}, `This Redis may lose work. ${concerns.join(' ')}`);
}

/** Does so as soon as Redis has been reached, which may be long after the start. */
export function warnOnceReached(link: RedisLink): void {
  link.connection.client.once('ready', () => warnAboutRedis(link).catch(() => warnOnceReached(link)));
}
