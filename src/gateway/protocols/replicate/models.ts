// Replicate's model and version objects.
import type { ModelEntry } from '../../../core/catalogue.ts';
import { modelTarget } from '../../../core/job.ts';
import { totalOf } from '../../../core/metrics/counters.ts';

export function replicateVersionOf({ version }: ModelEntry) {
  // The Python client needs every field, and with an older `cog_version` it looks inside the schema.
  return { id: version, created_at: new Date(0).toISOString(), cog_version: '0.3.9', openapi_schema: {} };
}

export function replicateModelOf(model: ModelEntry, origin: string, counters: Record<string, number>) {
  return {
    url: `${origin}/v1/models/sluice/${model.name}`,
    owner: 'sluice',
    name: model.name,
    visibility: 'private',
    run_count: totalOf(counters, 'accepted', modelTarget(model.name)),
    latest_version: replicateVersionOf(model),
  };
}
