// What Replicate's clients need beyond the native routes.

import { type Context, Hono } from 'hono';
import { SluiceError } from '../../../core/errors.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate } from '../../http/auth.ts';
import { requireAccess } from '../../http/context.ts';
import { jsonReply } from '../../http/reply.ts';
import { findModel } from '../../submit/models.ts';
import { resolveReference } from '../../submit/references.ts';
import { fileRoutes } from './files.ts';
import { replicateVersionOf } from './models.ts';

/** Where the JavaScript client posts when its base URL lacks the version. */
const unversionedPaths = ['/predictions', '/models/:owner/:name/predictions', '/files'];

export function replicateRoutes(gateway: Gateway): Hono {
  async function findVersion(c: Context, named: { name: string; version?: string }) {
    const access = requireAccess(c, gateway);
    return replicateVersionOf(await findModel(access, await resolveReference(access, named)));
  }

  return new Hono()
    .route('/', fileRoutes(gateway))
    .get('/v1/models/:owner/:name/versions', async (c) =>
      jsonReply({ previous: null, next: null, results: [await findVersion(c, c.req.param())] }),
    )
    .get('/v1/models/:owner/:name/versions/:version', async (c) =>
      jsonReply(await findVersion(c, c.req.param())),
    )
    .get('/v1/webhooks/default/secret', (c) => {
      authenticate(c, gateway);
      throw new SluiceError(
        'forbidden',
        "Sluice never sends a secret in a reply. Give your receiver the signing secret from Sluice's settings; docs/api.md says where it is.",
      );
    })
    .on('POST', unversionedPaths, () => {
      const message =
        'There is no such route. Post to /predictions/MODEL, or end a Replicate base URL with /v1.';
      throw new SluiceError('not_found', message);
    });
}
