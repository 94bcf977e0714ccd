// /predictions/{model}: the body is the input, and the reply is the output.

import { Hono } from 'hono';
import type { Gateway } from '../../gateway.ts';
import { readBody } from '../../http/body.ts';
import { readSubmitContext } from '../../http/context.ts';
import { type ErrorShape, errorHandler, problemHeaders, problemOf } from '../../http/reply.ts';
import { inputOfForm, isForm } from '../../inputs/form.ts';
import { inputOfBody } from '../../inputs/format.ts';
import { withUploads } from '../../inputs/uploads.ts';
import { callModel, findModel } from '../../submit/models.ts';
import { resolveReference } from '../../submit/references.ts';

/** This is TorchServe's path too, and its clients read `message`. */
const problemWithMessage: ErrorShape = (error) => ({
  body: { ...problemOf(error), message: error.message },
  headers: problemHeaders,
});

const callPaths = ['/predictions/:name', '/predictions/:name/:version'];

export function callRoutes(gateway: Gateway): Hono {
  return new Hono()
    .onError(errorHandler(gateway, problemWithMessage))
    .on(['POST', 'PUT'], callPaths, async (c) => {
      const context = readSubmitContext(c, gateway);
      const body = await readBody(c, gateway);
      const [name = '', version] = [c.req.param('name'), c.req.param('version')];
      const model = version === undefined ? name : await resolveReference(context, { name, version });
      const contentType = c.req.header('content-type') ?? '';
      const input = isForm(contentType, body)
        ? await inputOfForm(contentType, body, await findModel(context, model))
        : inputOfBody(contentType, body);
      const { output, headers } = await withUploads(context, { model, ...input }, callModel);
      return new Response(output, { headers: { 'content-type': 'application/json', ...headers } });
    });
}
