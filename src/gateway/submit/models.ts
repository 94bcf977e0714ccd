// From the name that a caller gave to a checked job for that model.
import type { Context } from 'hono';
import { type Catalogue, type ModelEntry, modelHealth } from '../../core/catalogue.ts';
import { SluiceError } from '../../core/errors.ts';
import { checkInput } from '../../core/input/check.ts';
import { type JobSpec, modelTarget } from '../../core/job.ts';
import { quote, suggest } from '../../core/text.ts';
import type { Caller } from '../http/auth.ts';
import type { Gateway } from '../gateway.ts';
import { type Order, outputOf, type Submitted, submit } from './submit.ts';

/** How old a catalogue may be when it admits a job. A refusal always rests on a fresh one. */
const CATALOGUE_AGE_MS = 1000;

export const mayUseModel = ({ models }: Caller, name: string): boolean => !models || models.includes(name);

function lookUp({ models }: Catalogue, caller: Caller, reference: string): ModelEntry {
  const model = models.find(({ name, version }) => name === reference || version === reference);
  if (model && mayUseModel(caller, model.name)) return model;
  if (model) {
    throw new SluiceError(
      'forbidden',
      `This key may not use ${quote(model.name)}; see keys.${caller.name}.models.`,
    );
  }
  const names = models.map(({ name }) => name).filter((name) => mayUseModel(caller, name));
  const message = `There is no model or current version ${quote(reference)}. ${suggest(reference, names)}`;
  throw new SluiceError('model_not_found', message, { field: 'model' });
}

/** Gives `read` the cached catalogue, and a fresh one if it refuses on the strength of that. */
export async function withCatalogue<T>(
  c: Context,
  gateway: Gateway,
  read: (catalogue: Catalogue) => T,
): Promise<T> {
  const store = gateway.store(c);
  const cached = await store.catalogue(CATALOGUE_AGE_MS);
  try {
    return read(cached);
  } catch (error) {
    const fresh = await store.catalogue(0);
    if (!(error instanceof SluiceError) || isSame(fresh, cached)) throw error;
    return read(fresh);
  }
}

/** Spares a large bad input from being parsed twice. */
function isSame(a: Catalogue, b: Catalogue): boolean {
  const outline = ({ models, upstreams, hosts }: Catalogue) =>
    JSON.stringify([
      models.map(({ name, version, task }) => [name, version, task, modelHealth(hosts, name).state]),
      upstreams,
    ]);
  return outline(a) === outline(b);
}

/** `reference` is a name or a version. */
export function findModel(
  c: Context,
  gateway: Gateway,
  caller: Caller,
  reference: string,
): Promise<ModelEntry> {
  return withCatalogue(c, gateway, (catalogue) => lookUp(catalogue, caller, reference));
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

export interface ModelOrder
  extends Omit<Order, 'target' | 'spec' | 'rows'>,
    Pick<JobSpec, 'format' | 'reply'> {
  /** A name, or a version that alone may answer. */
  model: string;
}

export async function submitToModel(c: Context, gateway: Gateway, order: ModelOrder): Promise<Submitted> {
  const { model, rows } = await withCatalogue(c, gateway, (catalogue) => {
    const model = lookUp(catalogue, order.caller, order.model);
    const { state, error } = modelHealth(catalogue.hosts, model.name);
    if (state === 'failed') {
      throw new SluiceError('model_unavailable', `${quote(model.name)} cannot serve: ${error}`, {
        retryAfterMs: 10_000,
      });
    }
    return { model, rows: checkInput(model, order) };
  });
  const pinned = order.model === model.name ? undefined : true;
  const spec = { format: order.format, reply: order.reply, version: model.version, pinned } as const;
  // On this hot path a spread goes last: adding keys after one is twenty times slower on Node 20.
  return submit(c, gateway, { target: modelTarget(model.name), spec, rows, ...order });
}

/** A plain synchronous call: resolves with the output, or throws. */
export async function callModel(
  c: Context,
  gateway: Gateway,
  order: Omit<ModelOrder, 'pollable' | 'waitMs'>,
): Promise<Submitted & { output: Uint8Array }> {
  const { job, headers } = await submitToModel(c, gateway, { pollable: false, waitMs: Infinity, ...order });
  return { job, headers, output: outputOf(job, gateway) };
}
