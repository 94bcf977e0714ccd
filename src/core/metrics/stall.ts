// A model that calls Sluice from inside a slice waits for a slice, while it holds one. Once every slice is
// held so, nothing runs until a timeout.
import type { Catalogue } from '../catalogue.ts';
import { modelTarget, withoutVersion } from '../job.ts';
import type { Backlog } from '../job-store.ts';
import { formatDuration, quote } from '../text.ts';

const STALLED_MS = 5000;

/**
 * What to say of every model with jobs, if all slices are in long batches of users' own code while other jobs
 * wait. From outside, a slow model looks the same, so the advice says "if".
 */
export function stallOf({ hosts, models }: Catalogue, backlogs: Backlog[]): string | undefined {
  const batches = hosts.flatMap(({ slices }) => slices.filter(({ live }) => live).map(({ batch }) => batch));
  const held = batches.flatMap((batch) => (batch && batch.ms >= STALLED_MS ? batch : []));
  if (held.length === 0 || held.length < batches.length) return undefined;

  const onSlices = models.filter(({ pipeline }) => !pipeline).map(({ name }) => modelTarget(name));
  const jobs = backlogs
    .filter(({ target }) => onSlices.includes(withoutVersion(target)))
    .reduce((sum, { queued, running }) => sum + queued + running, 0);
  const names = new Set(held.map(({ model }) => model));
  const suspects = models.filter(
    (model) => names.has(model.name) && model.task === 'custom' && !model.facts?.streams,
  );
  if (jobs <= held.length || suspects.length === 0) return undefined;
  const ms = Math.min(...held.map((batch) => batch.ms));
  return (
    `Every slice has been in one batch of ${suspects.map(({ name }) => quote(name)).join(' or ')} for ${formatDuration(ms)}, while other jobs wait. ` +
    'If that model calls Sluice, it is waiting for the slice that it holds: make those calls from a pipeline instead (docs/custom-code.md). If it is only slow, add slices or hosts.'
  );
}
