// /v2: the Open Inference Protocol of KServe, with Triton's extensions.

import { type Context, Hono } from 'hono';
import type { ModelEntry } from '../../../core/catalogue.ts';
import { SluiceError } from '../../../core/errors.ts';
import { parseJson } from '../../../core/json.ts';
import { quote } from '../../../core/text.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate } from '../../http/auth.ts';
import { readBody } from '../../http/body.ts';
import { readSubmitContext, requireAccess } from '../../http/context.ts';
import { type ErrorShape, errorHandler, jsonReply } from '../../http/reply.ts';
import { validate } from '../../http/validation.ts';
import { assertReady } from '../../operations/health.ts';
import type { Access, Caller } from '../../submit/context.ts';
import { findModel, mayUseModel } from '../../submit/models.ts';
import { resolveReference } from '../../submit/references.ts';
import { infer } from './infer.ts';
import { modelConfiguration, modelMetadata, repositoryEntry, serverMetadata } from './metadata.ts';
import { HEADER_LENGTH } from './request.ts';
import { repositoryIndexSchema } from './schemas.ts';
import { statisticsOf } from './statistics.ts';

/** The protocol has no 422. */
const openInferenceError: ErrorShape = ({ message, status }) => ({
  body: { error: message },
  status: status === 422 ? 400 : status,
});

const underModel = (path: string) => [`/v2/models/:name${path}`, `/v2/models/:name/versions/:version${path}`];

export function openInferenceRoutes(gateway: Gateway): Hono {
  const referenceIn = (c: Context, access: Access) =>
    resolveReference(access, { name: c.req.param('name') ?? '', version: c.req.param('version') });

  async function modelIn(c: Context): Promise<ModelEntry> {
    const access = requireAccess(c, gateway);
    return findModel(access, await referenceIn(c, access));
  }

  async function listRepository(c: Context, caller: Caller) {
    const catalogue = await gateway.store(c).catalogue(0);
    const models = catalogue.models.filter(({ name }) => mayUseModel(caller, name));
    return models.map((model) => repositoryEntry(model, catalogue));
  }

  async function statistics(c: Context, models: { name: string }[]): Promise<Response> {
    const { counters } = await gateway.store(c).overview();
    return jsonReply({ model_stats: models.map(({ name }) => statisticsOf(name, counters)) });
  }

  return new Hono()
    .onError(errorHandler(gateway, openInferenceError))
    .on('POST', underModel('/infer'), async (c) => {
      const context = readSubmitContext(c, gateway);
      const { body, headerLength, headers } = await infer(context, {
        body: await readBody(c, gateway),
        reference: await referenceIn(c, context),
        headerLength: c.req.header(HEADER_LENGTH),
      });
      headers['content-type'] = headerLength ? 'application/octet-stream' : 'application/json';
      if (headerLength) headers[HEADER_LENGTH] = String(headerLength);
      return new Response(body, { headers });
    })
    .on('GET', ['/v2', '/v2/'], (c) => {
      authenticate(c, gateway);
      return jsonReply(serverMetadata);
    })
    .get('/v2/health/live', () => jsonReply({ live: true }))
    .get('/v2/health/ready', async (c) => {
      await assertReady(c, gateway);
      return jsonReply({ live: true, ready: true });
    })
    .get('/v2/models/stats', async (c) => statistics(c, await listRepository(c, authenticate(c, gateway))))
    .on('GET', underModel('/stats'), async (c) => statistics(c, [await modelIn(c)]))
    .on('GET', underModel(''), async (c) => jsonReply(modelMetadata(await modelIn(c))))
    .on('GET', underModel('/config'), async (c) => jsonReply(modelConfiguration(await modelIn(c))))
    .on('GET', underModel('/ready'), async (c) => {
      const { name, state, reason } = repositoryEntry(await modelIn(c), await gateway.store(c).catalogue(0));
      // Clients look only at the status, so `ready: false` under a 200 would read as ready.
      if (state === 'READY') return jsonReply({ name, ready: true });
      throw new SluiceError('not_ready', `${quote(name)} is not ready. ${reason || 'It is loading.'}`);
    })
    .post('/v2/repository/index', async (c) => {
      const caller = authenticate(c, gateway);
      const body = await readBody(c, gateway);
      const { ready } = validate(repositoryIndexSchema, body.length > 0 ? parseJson(body) : {});
      return jsonReply((await listRepository(c, caller)).filter(({ state }) => !ready || state === 'READY'));
    })
    .post('/v2/repository/models/:name/:action', () => {
      const message =
        'Sluice loads and unloads models by itself. To change which it serves, edit its settings.';
      throw new SluiceError('not_found', message);
    })
    .all('/v2/*', (c) => {
      throw new SluiceError('not_found', `Sluice does not serve ${c.req.method} ${quote(c.req.path)}.`);
    });
}
