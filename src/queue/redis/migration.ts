import { messageOf } from '../../core/errors.ts';
import { Script } from '../scripts/script.ts';
import type { RedisLink } from './link.ts';
import migrateSource from './migrate.lua';

const step = new Script<object, boolean>(migrateSource, { checksFormat: false });

/** The script did nothing, and can be run again after `migrate`. */
export const needsMigration = (error: unknown): boolean => messageOf(error).includes('OLDERFORMAT');

/** Brings the stored data to this program's format, in steps between which Redis serves its other clients. */
export async function migrate(link: RedisLink): Promise<void> {
  link.log.info(
    {},
    'Migrating the data in Redis to a newer format. Older Sluice processes can no longer use it',
  );
  while (!(await link.run(step, {})).result);
}
