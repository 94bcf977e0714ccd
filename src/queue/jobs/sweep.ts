import { messageOf } from '../../core/errors.ts';
import { limits } from '../../core/limits.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import sweepSource from './sweep.lua';

const sweepScript = new Script<{ revoke?: string }, boolean>(sweepSource);

/** 500 jobs each: more than can fall due in a tick, and a bound on one cron run. */
const ROUNDS_MAX = 200;

/** `revoke` names a worker known to be dead, whose jobs go back to their lanes now. */
export async function sweep(link: RedisLink, revoke?: string): Promise<void> {
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const { result: moreIsDue } = await link.run(sweepScript, { revoke });
    if (!moreIsDue) return;
  }
}

/** Sweeps every tick, until the returned function is called. */
export function keepSweeping(link: RedisLink): () => void {
  let sweeping = false;
  const timer = setInterval(async () => {
    if (sweeping) return;
    sweeping = true;
    await sweep(link).catch((error) => link.log.debug({ cause: messageOf(error) }, 'The sweep failed'));
    sweeping = false;
  }, limits.tickMs);
  return () => clearInterval(timer);
}
