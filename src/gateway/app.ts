import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { SluiceError } from '../core/errors.ts';
import { quote } from '../core/text.ts';
import { dashboardRoutes } from './dashboard/routes.ts';
import type { Gateway } from './gateway.ts';
import { errorHandler, problemDetails } from './http/reply.ts';
import { accessLog } from './http/request-log.ts';
import { openApiRoutes } from './openapi/routes.ts';
import { operationsRoutes } from './operations/routes.ts';
import { nativeRoutes } from './protocols/native/routes.ts';
import { openInferenceRoutes } from './protocols/open-inference/routes.ts';
import { openAiRoutes } from './protocols/openai/routes.ts';
import { replicateRoutes } from './protocols/replicate/routes.ts';
import { sageMakerRoutes } from './protocols/sagemaker/routes.ts';
import { relayRoutes } from './relay/routes.ts';

/** The whole HTTP API, on Web APIs alone. */
export function createApp(gateway: Gateway): Hono {
  const app = new Hono();
  if (gateway.log.level === 'debug') app.use(accessLog(gateway.log));
  const origins = gateway.config.server.cors;
  if (origins.length > 0) {
    app.use(cors({ origin: origins.includes('*') ? '*' : origins, exposeHeaders: ['*'], maxAge: 600 }));
  }

  const groups = [
    ...nativeRoutes(gateway),
    replicateRoutes(gateway),
    openInferenceRoutes(gateway),
    openAiRoutes(gateway),
    ...sageMakerRoutes(gateway),
    relayRoutes(gateway),
    ...operationsRoutes(gateway),
    dashboardRoutes(),
    openApiRoutes(),
  ];
  for (const routes of groups) app.route('/', routes);

  const onError = errorHandler(gateway, problemDetails);
  return app.onError(onError).notFound((c) => {
    const message = `There is no route ${c.req.method} ${quote(c.req.path)}. /openapi.json lists them.`;
    return onError(new SluiceError('not_found', message), c);
  });
}
