import { sha256Hex } from '../../../src/core/bytes.ts';
import { isJsonObject, type Json, stringifyJson } from '../../../src/core/json.ts';
import type { ResolvedModel } from '../../../src/core/resolved-model.ts';

function inKeyOrder(value: Json): Json {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([key, member]) => [key, inKeyOrder(member)]));
}

/** Covers all that shapes an answer, and nothing that differs between hosts. `digests` is by role, not path. */
export function versionOf(
  { name, task, settings }: Pick<ResolvedModel, 'name' | 'task' | 'settings'>,
  digests: Record<string, string>,
  derivations: [name: string, edition: number][] = [],
): Promise<string> {
  const { pooling = null, normalize = null, max_tokens = null, top_k = null, options } = settings;
  const features = settings.features && { features: settings.features };
  const { command = null, endpoint = null } = settings;
  const server = (command ?? endpoint) && { command, endpoint };
  const shaping = {
    name,
    task,
    digests,
    pooling,
    normalize,
    max_tokens,
    top_k,
    options,
    ...features,
    ...server,
  };
  // Left out when there are none, so that such a model keeps the version that earlier releases gave it.
  return sha256Hex(stringifyJson(inKeyOrder(derivations.length > 0 ? { ...shaping, derivations } : shaping)));
}
