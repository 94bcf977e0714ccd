// The ways that other servers' clients name a model, reduced to a name or a version of ours.

import { SluiceError } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { nextCatalogue } from './catalogue.ts';
import type { Access } from './context.ts';
import { findModel } from './models.ts';

/** Triton and TorchServe number their versions, and Sluice serves one at a time. */
export const CURRENT_VERSION = '1';
const currentVersions = [CURRENT_VERSION, '1.0'];

/** `name`, `owner/name` or `owner/name:version`. Sluice has no owners, so any will do. */
export function parseReference(reference: string): { name: string; version?: string } {
  const [, name = reference, version] = /^[^/]+\/([^/:]+)(?::(.+))?$/.exec(reference) ?? [];
  return { name, version };
}

/** What to submit to, for a name with perhaps a version beside it. The two must agree. */
export async function resolveReference(
  access: Access,
  { name, version }: { name: string; version?: string },
): Promise<string> {
  if (version === undefined || currentVersions.includes(version)) return name;
  const model = await findModel(access, name);
  if (model.version === version) return version;
  // The catalogue that found the name may be older than the version.
  const { models } = await nextCatalogue(access.store);
  if (models.some((each) => each.name === model.name && each.version === version)) return version;
  const message = `${quote(model.name)} has no version ${quote(version)}. Leave the version out, or give ${model.version}.`;
  throw new SluiceError('model_not_found', message, { field: 'version' });
}
