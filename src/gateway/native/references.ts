// The ways that other servers' clients name a model, reduced to a name or a version of ours.
import type { Context } from 'hono';
import type { ModelEntry } from '../../core/catalogue.ts';
import { SluiceError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { Caller } from '../auth.ts';
import type { Gateway } from '../gateway.ts';
import { findModel } from '../models.ts';

/** Triton and TorchServe number their versions, and Sluice serves one at a time. */
export const CURRENT_VERSION = '1';
const currentVersions = [CURRENT_VERSION, '1.0'];

/** `name`, `owner/name` or `owner/name:version`. Sluice has no owners, so any will do. */
export function parseReference(reference: string): { name: string; version?: string } {
  const [, name = reference, version] = /^[^/]+\/([^/:]+)(?::(.+))?$/.exec(reference) ?? [];
  return { name, version };
}

/** What to submit to, for a name with perhaps a version beside it. The two must agree. */
export async function referenceOf(
  c: Context,
  gateway: Gateway,
  caller: Caller,
  { name, version }: { name: string; version?: string },
): Promise<string> {
  if (version === undefined || currentVersions.includes(version)) return name;
  const model = await findModel(c, gateway, caller, name);
  if (model.version === version) return version;
  // The catalogue that found the name may be older than the version.
  const { models } = await gateway.store(c).catalogue(0);
  if (models.some((each) => each.name === model.name && each.version === version)) return version;
  const message = `${quote(model.name)} has no version ${quote(version)}. Leave the version out, or give ${model.version}.`;
  throw new SluiceError('model_not_found', message, { field: 'version' });
}

export function notLoadedYet({ name }: ModelEntry): SluiceError {
  const message = `No worker has loaded ${quote(name)} yet, so what it takes is unknown. /v1/status says why.`;
  return new SluiceError('model_unavailable', message, { retryAfterMs: 5000 });
}

/** For a request that cannot be translated without knowing what the model does. */
export function taskOf(model: ModelEntry): NonNullable<ModelEntry['task']> {
  if (model.task === null) throw notLoadedYet(model);
  return model.task;
}
