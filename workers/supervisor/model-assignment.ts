// One model as this host serves it, and what follows from its slices' reports. No I/O.
import { createHash } from 'node:crypto';
import {
  bestState,
  type HostStatus,
  type ModelEntry,
  type ModelFacts,
  type ModelState,
} from '../../src/core/catalogue.ts';
import type { ResolvedModel } from '../../src/core/resolved-model.ts';
import type { ModelReport } from '../process/messages.ts';

export interface ModelAssignment {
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
export function afterReport(assignment: ModelAssignment, report: ModelReport): ModelAssignment {
  const { assigned, proven } = assignment;
  if (!assigned) return assignment;
  if (report.version === assigned.version && report.facts) {
    return { ...assignment, proven: { model: assigned, facts: report.facts } };
  }
  if (!proven || proven.model.version === assigned.version || !report.error) return assignment;
  // A slice that knew the old version names the one it turns down; any other can only fail.
  const aboutTheNew = report.error.includes(assigned.version) || report.version === null;
  return aboutTheNew ? { ...assignment, assigned: proven.model, error: report.error } : assignment;
}

function describeVersion(name: string, { version, settings, derived }: ResolvedModel) {
  return {
    name,
    version,
    ...(derived?.agreement && { precision: settings.precision, agreement: derived.agreement }),
  };
}

/**
 * Until a slice has loaded the model, the catalogue's `lasting` entry stands. But an idle model is
 * loaded only by a job, which another version's signature might turn away.
 */
export function entryOf(
  { name, assigned, proven }: ModelAssignment,
  state: ModelState,
  lasting?: ModelEntry,
): ModelEntry {
  if (proven) return { ...describeVersion(name, proven.model), task: proven.facts.task, facts: proven.facts };
  if (lasting && (assigned?.version === lasting.version || state !== 'idle')) return lasting;
  if (assigned) return { ...describeVersion(name, assigned), task: assigned.task };
  return { name, version: createHash('sha256').update(`provisional ${name}`).digest('hex'), task: null };
}

/** `reports` are those of live slices. `outage` is set when every consumer keeps dying. */
export function healthOf(
  assignment: ModelAssignment,
  reports: ModelReport[],
  outage?: string,
): HostStatus['models'][string] {
  if (!assignment.assigned)
    return { state: assignment.error ? 'failed' : 'loading', error: assignment.error };
  if (reports.length === 0) return outage ? { state: 'failed', error: outage } : { state: 'loading' };
  const state = bestState(reports.map((report) => report.state));
  const reported = reports.find((report) => report.state === state && report.error)?.error;
  return { state, error: state === 'failed' ? reported : (assignment.error ?? reported) };
}
