// /predictions/{model}: the body is the input, and the reply is the output.
import { Hono } from 'hono';
import { authenticate } from '../auth.ts';
import { readBody } from '../body.ts';
import type { Gateway } from '../gateway.ts';
import { callModel } from '../models.ts';
import { type ErrorShape, errorHandler, problemHeaders, problemOf } from '../reply.ts';
import { formatOf } from './format.ts';

/** This is TorchServe's path too, and its clients read `message`. */
const problemWithMessage: ErrorShape = (error) => ({
  body: { ...problemOf(error), message: error.message },
  headers: problemHeaders,
});

export function callRoutes(gateway: Gateway): Hono {
  return new Hono()
    .onError(errorHandler(gateway, problemWithMessage))
    .on(['POST', 'PUT'], '/predictions/:model', async (c) => {
      const caller = authenticate(c, gateway);
      const payload = await readBody(c, gateway);
      const format = formatOf(c.req.header('content-type'), payload);
      const { output, headers } = await callModel(c, gateway, {
        caller,
        model: c.req.param('model'),
        format,
        payload,
      });
      return new Response(output, { headers: { 'content-type': 'application/json', ...headers } });
    });
}
