// /v2: the Open Inference Protocol of KServe, with Triton's extensions.

import type { Context } from 'hono';
import { z } from 'zod';
import type { ModelEntry } from '../../../core/catalogue.ts';
import { SluiceError } from '../../../core/errors.ts';
import { parseJson } from '../../../core/json.ts';
import { quote } from '../../../core/text.ts';
import { numberOf } from '../../../core/versions.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate } from '../../http/auth.ts';
import { readBody } from '../../http/body.ts';
import { readSubmitContext, requireAccess } from '../../http/context.ts';
import { type ErrorShape, jsonReply } from '../../http/reply.ts';
import { validate } from '../../http/validation.ts';
import { type Details, RouteGroup, submitting } from '../../openapi/route-group.ts';
import { assertReady } from '../../operations/health.ts';
import { nextCatalogue } from '../../submit/catalogue.ts';
import type { Access, Caller } from '../../submit/context.ts';
import { mayUseModel } from '../../submit/models.ts';
import { findLoadedModel, resolveReference } from '../../submit/references.ts';
import { infer } from './infer.ts';
import { modelConfiguration, modelMetadata, repositoryEntry, serverMetadata } from './metadata.ts';
import { HEADER_LENGTH } from './request.ts';
import { inferRequestSchema, repositoryIndexSchema } from './schemas.ts';
import { statisticsOf } from './statistics.ts';

/** The protocol has no 422. */
const openInferenceError: ErrorShape = ({ message, status }) => ({
  body: { error: message },
  status: status === 422 ? 400 : status,
});

const underModel = (path: string, method = 'GET') =>
  ['', '/versions/:version'].map((version) => `${method} /v2/models/:name${version}${path}`);

const jsonLength = z.int().optional().describe("The JSON's length, if binary tensors follow it.");
const inferring: Details = {
  headers: submitting.extend({ 'Inference-Header-Content-Length': jsonLength }),
  body: { 'application/json': inferRequestSchema, 'application/octet-stream': null },
  reply: { 'application/json': 'inference', 'application/octet-stream': null },
};
const health = { needs: 'nothing', reply: 'health' } as const;
const indexing = { body: repositoryIndexSchema, reply: 'repository' } as const;

export const decodeIndexRequest = (body: Uint8Array) =>
  validate(repositoryIndexSchema, body.length > 0 ? parseJson(body) : {});

export function openInferenceRoutes(gateway: Gateway): RouteGroup {
  const referenceIn = (c: Context, access: Access) =>
    resolveReference(access, { name: c.req.param('name') ?? '', version: c.req.param('version') });

  async function modelIn(c: Context): Promise<ModelEntry> {
    const access = requireAccess(c, gateway);
    return findLoadedModel(access, await referenceIn(c, access), gateway.config.server.max_wait);
  }

  async function listRepository(c: Context, caller: Caller) {
    const catalogue = await gateway.store(c).catalogue(0);
    const isListed = (entry: ModelEntry) =>
      catalogue.models.includes(entry) || numberOf(entry, entry.version);
    const models = catalogue.versions.filter((entry) => mayUseModel(caller, entry.name) && isListed(entry));
    return models.map((model) => repositoryEntry(model, catalogue));
  }

  async function statistics(c: Context) {
    const { store, caller } = requireAccess(c, gateway);
    const [catalogue, { counters }] = await Promise.all([store.catalogue(0), store.overview()]);
    const models = c.req.param('name')
      ? [await modelIn(c)]
      : catalogue.models.filter(({ name }) => mayUseModel(caller, name));
    return { model_stats: models.map((model) => statisticsOf(repositoryEntry(model, catalogue), counters)) };
  }

  const describeServer = (c: Context) => authenticate(c, gateway) && serverMetadata;

  return new RouteGroup(
    gateway,
    'Open Inference Protocol',
    { errors: 'openInferenceError' },
    openInferenceError,
  )
    .add(underModel('/infer', 'POST'), 'Run a model on tensors', inferring, async (c) => {
      const context = readSubmitContext(c, gateway);
      const { body, headerLength, headers } = await infer(context, {
        body: await readBody(c, gateway, context.caller.name),
        reference: await referenceIn(c, context),
        version: c.req.param('version'),
        headerLength: c.req.header(HEADER_LENGTH),
      });
      headers['content-type'] = headerLength ? 'application/octet-stream' : 'application/json';
      if (headerLength) headers[HEADER_LENGTH] = String(headerLength);
      return new Response(body, { headers });
    })
    .json('GET /v2', 'Describe the server', 'server', describeServer)
    .unlisted('GET /v2/', (c) => jsonReply(describeServer(c)))
    .json('GET /v2/health/live', 'Health', health, () => ({ live: true as const }))
    .json('GET /v2/health/ready', 'Health', health, async (c) => {
      await assertReady(c, gateway);
      return { live: true, ready: true } as const;
    })
    .json(
      ['GET /v2/models/stats', ...underModel('/stats')],
      'Statistics, as Triton gives them',
      'modelStats',
      statistics,
    )
    .json(underModel(''), "A model's inputs and outputs", 'metadata', (c) => modelIn(c).then(modelMetadata))
    .json(underModel('/config'), "A model's configuration, as Triton gives it", 'configuration', (c) =>
      modelIn(c).then(modelConfiguration),
    )
    .json(underModel('/ready'), 'Whether a model can serve', 'modelReady', async (c) => {
      const model = await modelIn(c);
      const { name, state, reason } = repositoryEntry(model, await nextCatalogue(gateway.store(c)));
      // Clients look only at the status, so `ready: false` under a 200 would read as ready.
      if (state === 'READY') return { name, ready: true as const };
      throw new SluiceError('not_ready', `${quote(name)} is not ready. ${reason || 'It is loading.'}`);
    })
    .json('POST /v2/repository/index', 'List the models', indexing, async (c) => {
      const caller = authenticate(c, gateway);
      const body = await readBody(c, gateway, caller.name);
      const { ready } = await gateway.platform.runStep(body.length, decodeIndexRequest, body);
      return (await listRepository(c, caller)).filter(({ state }) => !ready || state === 'READY');
    })
    .unlisted('POST /v2/repository/models/:name/:action', () => {
      const message =
        'Sluice loads and unloads models by itself. To change which it serves, edit its settings.';
      throw new SluiceError('not_found', message);
    })
    .unlisted('ALL /v2/*', (c) => {
      throw new SluiceError('not_found', `Sluice does not serve ${c.req.method} ${quote(c.req.path)}.`);
    });
}
