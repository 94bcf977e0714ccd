// Whether a reload has ended on this host, and how. No I/O.
import type { HostModel, ReloadOutcome } from '../../src/core/catalogue.ts';
import { hasTraffic, type ModelAssignment } from './model-assignment.ts';

function canariesOf(assignment: ModelAssignment, { others = {} }: HostModel) {
  return Object.entries(others).flatMap(([version, health]) =>
    hasTraffic(assignment, version) ? health : [],
  );
}

function isSettled(assignment: ModelAssignment, model: HostModel): boolean {
  const { isReading, assigned, proven } = assignment;
  if (isReading) return false;
  if (model.error) return true;
  const isTaken = proven ? proven.model.version === assigned?.version : model.state === 'idle';
  return isTaken && canariesOf(assignment, model).every(({ state }) => state !== 'loading');
}

function errorsOf(assignment: ModelAssignment, model: HostModel): string[] {
  const { name, traffic = {}, folderErrors = {} } = assignment;
  const unread = Object.entries(folderErrors).flatMap(([number, why]) => (traffic[number] ? why : []));
  const errors = [model, ...canariesOf(assignment, model)].flatMap(({ error }) => error ?? []);
  return [...errors, ...unread].map((error) => `${name}: ${error}`);
}

export function reloadOutcomeOf(
  models: [ModelAssignment, HostModel][],
  areWorkersSettled: boolean,
  pipelines: { name: string; health: HostModel }[] = [],
): ReloadOutcome {
  if (!areWorkersSettled || !models.every((model) => isSettled(...model))) return { status: 'reloading' };
  const refusals = pipelines.flatMap(({ health }) => health.error ?? []);
  const error = [...models.flatMap((model) => errorsOf(...model)), ...refusals].join('\n') || undefined;
  const all = [...models.map(([{ name }, health]) => ({ name, health })), ...pipelines];
  return {
    status: error ? 'failed' : 'succeeded',
    error,
    warnings: models.flatMap(([{ name }, { warning }]) => (warning ? `${name}: ${warning}` : [])),
    models: Object.fromEntries(
      all.flatMap(({ name, health: { serving } }) => (serving ? [[name, serving.version]] : [])),
    ),
  };
}
