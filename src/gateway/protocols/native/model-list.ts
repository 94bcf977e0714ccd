// /v1/models. OpenAI's and Replicate's clients both claim these paths, so each reply suits both.

import { type Context, Hono } from 'hono';
import { type HostStatus, type ModelEntry, modelHealth } from '../../../core/catalogue.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate } from '../../http/auth.ts';
import { requireAccess } from '../../http/context.ts';
import {
  type ErrorShape,
  errorHandler,
  jsonReply,
  originOf,
  problemHeaders,
  problemOf,
} from '../../http/reply.ts';
import { findModel, mayUseModel } from '../../submit/models.ts';
import { parseReference } from '../../submit/references.ts';
import { openAiErrorOf } from '../openai/errors.ts';
import { replicateModelOf } from '../replicate/models.ts';

const problemWithError: ErrorShape = (error) => ({
  body: { ...problemOf(error), error: openAiErrorOf(error) },
  headers: problemHeaders,
});

function describeModel({ name, version, task, facts }: ModelEntry, hosts: HostStatus[]) {
  return {
    name,
    version,
    task,
    state: modelHealth(hosts, name).state,
    signature: facts?.signature ?? null,
    example: facts?.example ?? null,
    id: name,
    object: 'model',
    // Sluice does not know when a model was made.
    created: 0,
    owned_by: 'sluice',
  };
}

export function modelListRoutes(gateway: Gateway): Hono {
  async function readModels(c: Context) {
    const store = gateway.store(c);
    const [catalogue, { counters }] = await Promise.all([store.catalogue(0), store.overview()]);
    const forReplicate = (model: ModelEntry) => replicateModelOf(model, originOf(c, gateway), counters);
    return { ...catalogue, forReplicate };
  }

  async function describeOne(c: Context, name: string): Promise<Response> {
    const model = await findModel(requireAccess(c, gateway), name);
    const { hosts, forReplicate } = await readModels(c);
    return jsonReply({ ...describeModel(model, hosts), ...forReplicate(model) });
  }

  return new Hono()
    .onError(errorHandler(gateway, problemWithError))
    .get('/v1/models', async (c) => {
      const caller = authenticate(c, gateway);
      const { models, hosts, forReplicate } = await readModels(c);
      const usable = models.filter(({ name }) => mayUseModel(caller, name));
      const data = usable.map((model) => describeModel(model, hosts));
      return jsonReply({
        object: 'list',
        data,
        results: usable.map(forReplicate),
        next: null,
        previous: null,
      });
    })
    .get('/v1/models/:id', (c) => describeOne(c, parseReference(c.req.param('id')).name))
    .get('/v1/models/:owner/:name', (c) => describeOne(c, c.req.param('name')));
}
