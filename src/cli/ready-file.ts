// A worker has no port, so a probe reads the age of a file instead.
import { writeFile } from 'node:fs/promises';
import { canServe } from '../core/catalogue.ts';
import { messageOf } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { Publication } from '../queue/catalogue/host-registry.ts';

/** Writes `path` whenever this host has just told Redis that it can serve, which is once a second. */
export function touchWhileServing(path: string, log: Log): (publication: Publication) => void {
  let hasStarted = false;
  let hasWarned = false;
  return ({ host }) => {
    const states = Object.values(host.models).map(({ state }) => state);
    // A model that is added later must not make the host look unready.
    hasStarted ||= !states.includes('loading');
    if (!hasStarted || !(states.some(canServe) || host.upstreams.length > 0)) return;
    writeFile(path, `${host.id}\n`).catch((error) => {
      if (!hasWarned) log.warn({}, `Cannot write --ready-file: ${messageOf(error)}`);
      hasWarned = true;
    });
  };
}
