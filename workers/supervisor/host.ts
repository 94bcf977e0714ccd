import { createHash, randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Config, Environment } from '../../src/core/config/config.ts';
import type { ModelSettings } from '../../src/core/config/models.ts';
import type { Log } from '../../src/core/log.ts';
import type { SlicePlan } from '../../src/core/resolved-model.ts';
import { readMachine } from './machine.ts';
import { listModels } from './model-list.ts';
import { planSlices } from './plan.ts';

export interface Host {
  /** Names its status, which lapses when it stops. */
  id: string;
  /** Names its entries in the catalogue, which last. */
  publisher: string;
  slices: SlicePlan[];
  models: Map<string, ModelSettings>;
}

/**
 * Everything about a host that can be refused before a process is started. `origin` says where its
 * settings came from, and tells it apart from other workers on the machine.
 */
export function planHost(config: Config, origin: string, environment: Environment, log: Log): Host {
  // The embedded Redis has only this host, so a fixed id replaces the last run's records at once.
  const id = config.redis.url ? `${hostname()}-${randomBytes(3).toString('hex')}` : 'local';
  const digest = createHash('sha256').update(origin).digest('hex').slice(0, 12);
  const publisher = config.redis.url ? `${hostname()}-${digest}` : id;
  const models = listModels(config);
  const { slices, warnings } = planSlices(config.slices, readMachine(), id, environment);
  if (models.size > 0) for (const warning of warnings) log.warn({}, warning);
  return { id, publisher, slices, models };
}
