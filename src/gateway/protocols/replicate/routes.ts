// What Replicate's clients need beyond the native routes.
import { type Context, Hono } from 'hono';
import { SluiceError } from '../../../core/errors.ts';
import { authenticate } from '../../http/auth.ts';
import type { Gateway } from '../../gateway.ts';
import { findModel } from '../../submit/models.ts';
import { referenceOf } from '../../submit/references.ts';
import { jsonReply } from '../../http/reply.ts';
import { fileRoutes } from './files.ts';
import { replicateVersionOf } from './models.ts';

/** Where the JavaScript client posts when its base URL lacks the version. */
const unversionedPaths = ['/predictions', '/models/:owner/:name/predictions', '/files'];

export function replicateRoutes(gateway: Gateway): Hono {
  async function versionOf(c: Context, named: { name: string; version?: string }) {
    const caller = authenticate(c, gateway);
    return replicateVersionOf(
      await findModel(c, gateway, caller, await referenceOf(c, gateway, caller, named)),
    );
  }

  return new Hono()
    .route('/', fileRoutes(gateway))
    .get('/v1/models/:owner/:name/versions', async (c) =>
      jsonReply({ previous: null, next: null, results: [await versionOf(c, c.req.param())] }),
    )
    .get('/v1/models/:owner/:name/versions/:version', async (c) =>
      jsonReply(await versionOf(c, c.req.param())),
    )
    .get('/v1/webhooks/default/secret', (c) => {
      authenticate(c, gateway);
      throw new SluiceError(
        'forbidden',
        "Sluice never sends a secret in a reply. Give your receiver the signing secret from Sluice's settings; docs/webhooks.md says where it is.",
      );
    })
    .on('POST', unversionedPaths, () => {
      const message =
        'There is no such route. Post to /predictions/MODEL, or end a Replicate base URL with /v1.';
      throw new SluiceError('not_found', message);
    });
}
