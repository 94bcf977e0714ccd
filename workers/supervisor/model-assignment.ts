// One model as this host offers it, and what follows from its slices' reports. No I/O.
import { createHash } from 'node:crypto';
import {
  bestState,
  type HostStatus,
  type ModelEntry,
  type ModelFacts,
  type ModelState,
} from '../../src/core/catalogue.ts';
import type { ModelStanding } from '../process/messages.ts';
import type { ResolvedModel } from '../../src/core/resolved-model.ts';

export interface Offer {
  name: string;
  /** What the slices are told to serve. */
  assigned?: ResolvedModel;
  /** The latest version that a slice has loaded and tried. */
  proven?: { model: ResolvedModel; facts: ModelFacts };
  /** Why the newest files are not the ones assigned. */
  error?: string;
}

/**
 * A version that a slice has loaded becomes the proven one. One that a slice turned down gives way
 * to the proven one, so that a slice which restarts or evicts the model does not lose it.
 */
export function afterReport(offer: Offer, standing: ModelStanding): Offer {
  const { assigned, proven } = offer;
  if (!assigned) return offer;
  if (standing.version === assigned.version && standing.facts) {
    return { ...offer, proven: { model: assigned, facts: standing.facts } };
  }
  if (!proven || proven.model.version === assigned.version || !standing.error) return offer;
  // A slice that knew the old version names the one it turns down; any other can only fail.
  const aboutTheNew = standing.error.includes(assigned.version) || standing.version === null;
  return aboutTheNew ? { ...offer, assigned: proven.model, error: standing.error } : offer;
}

/**
 * Until a slice has loaded the model, the catalogue's `lasting` entry stands. But an idle model is
 * loaded only by a job, which another version's signature might turn away.
 */
export function entryOf(
  { name, assigned, proven }: Offer,
  state: ModelState,
  lasting?: ModelEntry,
): ModelEntry {
  if (proven) return { name, version: proven.model.version, task: proven.facts.task, facts: proven.facts };
  if (lasting && (assigned?.version === lasting.version || state !== 'idle')) return lasting;
  if (assigned) return { name, version: assigned.version, task: assigned.task };
  return { name, version: createHash('sha256').update(`provisional ${name}`).digest('hex'), task: null };
}

/** `standings` are those of live slices. `outage` is set when every consumer keeps dying. */
export function healthOf(
  offer: Offer,
  standings: ModelStanding[],
  outage?: string,
): HostStatus['models'][string] {
  if (!offer.assigned) return { state: offer.error ? 'failed' : 'loading', error: offer.error };
  if (standings.length === 0) return outage ? { state: 'failed', error: outage } : { state: 'loading' };
  const state = bestState(standings.map((standing) => standing.state));
  const reported = standings.find((standing) => standing.state === state && standing.error)?.error;
  return { state, error: state === 'failed' ? reported : (offer.error ?? reported) };
}
