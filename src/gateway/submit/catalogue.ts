// How old a catalogue may be when a request is judged by it.
import { type Catalogue, modelHealth } from '../../core/catalogue.ts';
import { type ErrorCode, SluiceError } from '../../core/errors.ts';
import type { JobStore } from '../../core/job-store.ts';

const CATALOGUE_AGE_MS = { toAdmit: 1000, toRefuseInput: 250 };
/** Probes and refusals that need a reading newer than their request wait this long, and so share one. */
const SHARED_READING_MS = 25;
/** A model that has just been published, or has just loaded, would cure these. */
const absences: ErrorCode[] = ['model_not_found', 'upstream_not_found', 'model_unavailable'];

/** One that was read after this call began. */
export async function nextCatalogue(store: JobStore): Promise<Catalogue> {
  const askedAt = Date.now();
  await new Promise((resolve) => setTimeout(resolve, SHARED_READING_MS));
  return store.catalogue(Date.now() - askedAt);
}

/** Spares a large bad input from being parsed twice. */
function isSame(a: Catalogue, b: Catalogue): boolean {
  const outline = ({ versions, upstreams, hosts }: Catalogue) =>
    JSON.stringify([
      versions.map(({ name, version, task }) => [name, version, task, modelHealth(hosts, name).state]),
      upstreams,
    ]);
  return a === b || outline(a) === outline(b);
}

/** Gives `read` the cached catalogue, and a newer one if it refuses on the strength of that. */
export async function withCatalogue<T>(
  store: JobStore,
  read: (catalogue: Catalogue) => T | Promise<T>,
  maxAgeMs = CATALOGUE_AGE_MS.toAdmit,
): Promise<T> {
  const cached = await store.catalogue(maxAgeMs);
  try {
    return await read(cached);
  } catch (error) {
    if (!(error instanceof SluiceError)) throw error;
    if (absences.includes(error.code)) return read(await nextCatalogue(store));
    const recent = await store.catalogue(CATALOGUE_AGE_MS.toRefuseInput);
    if (isSame(recent, cached)) throw error;
    return read(recent);
  }
}

const POLL_MS = 100;

/** Reads the catalogue until `read` finds what it wants there, or `msMax` has passed. */
export async function pollCatalogue<T>(
  store: JobStore,
  msMax: number,
  read: (catalogue: Catalogue) => T | null | Promise<T | null>,
): Promise<T | null> {
  const giveUpAt = Date.now() + msMax;
  let found = await withCatalogue(store, read);
  while (found === null && Date.now() < giveUpAt) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    found = await withCatalogue(store, read, POLL_MS);
  }
  return found;
}
