// A SageMaker container's routes, which TorchServe shares, and the path that boto3 posts to.

import { type Context, Hono } from 'hono';
import { SluiceError } from '../../../core/errors.ts';
import type { Gateway } from '../../gateway.ts';
import { readSubmitContext } from '../../http/context.ts';
import { type ErrorShape, errorHandler, jsonReply } from '../../http/reply.ts';
import { assertReady } from '../../operations/health.ts';
import { withCatalogue } from '../../submit/models.ts';
import { readCall } from './caller.ts';
import { containerError, endpointError } from './errors.ts';
import { invoke } from './invoke.ts';

const unhealthy: ErrorShape = ({ message }) => ({ body: { status: 'Unhealthy', message } });

/** A multi-model endpoint's caller names an archive; a shared endpoint's names a component. */
function targetOf(c: Context): string | undefined {
  const archive = c.req.header('x-amzn-sagemaker-target-model');
  return archive?.replace(/^.*\/|\.tar\.gz$/g, '') ?? c.req.header('x-amzn-sagemaker-inference-component');
}

function onlyModel(c: Context, gateway: Gateway): Promise<string> {
  return withCatalogue(gateway.store(c), ({ models: [only, another] }) => {
    if (only && !another) return only.name;
    const message = `Sluice has ${only ? 'several models' : 'no model'}. Set server.default_model, or add ?model_name=NAME.`;
    throw new SluiceError('model_not_found', message, { field: 'model' });
  });
}

export function sageMakerRoutes(gateway: Gateway): Hono[] {
  async function handle(c: Context): Promise<Response> {
    const { caller, body } = await readCall(c, gateway);
    const named = targetOf(c) ?? c.req.param('name') ?? c.req.query('model_name');
    const model = named ?? gateway.config.server.default_model ?? (await onlyModel(c, gateway));
    const contentType = c.req.header('content-type') ?? '';
    return invoke(readSubmitContext(c, gateway, caller), { model, contentType, body });
  }

  const answering = (shape: ErrorShape) => new Hono().onError(errorHandler(gateway, shape));
  return [
    answering(unhealthy).on(['GET', 'POST'], '/ping', async (c) => {
      await assertReady(c, gateway);
      return jsonReply({ status: 'Healthy' });
    }),
    answering(containerError).on('POST', ['/invocations', '/models/:name/invoke'], handle),
    answering(endpointError).post('/endpoints/:name/invocations', handle),
  ];
}
