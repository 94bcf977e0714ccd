// Requests in a trace. As in the log, a span has the route's pattern and never the path or query.
import type { MiddlewareHandler } from 'hono';
import type { Tracer } from '../../core/tracing.ts';
import { tracingOf } from './headers.ts';

export function requestSpan(tracer: Tracer): MiddlewareHandler {
  return async (c, next) => {
    const { method, path } = c.req;
    const { traceparent: parent, requestId } = tracingOf(c);
    // Probes, scrapes and polls would each start a trace of one span.
    if (!parent && method !== 'POST' && !path.startsWith('/relay/')) return next();

    const span = tracer.start(method, { parent, kind: 'server' });
    c.set('traceparent', span.traceparent);
    await next();
    const { status, headers } = c.res;
    const code = headers.get('sluice-error') ?? undefined;
    span.end({
      name: `${method} ${c.req.routePath}`,
      attributes: {
        'http.request.method': method,
        'http.route': c.req.routePath,
        'http.response.status_code': status,
        'sluice.request.id': requestId ?? headers.get('x-request-id') ?? undefined,
        'sluice.error': code,
      },
      error: status >= 500 ? (code ?? String(status)) : undefined,
    });
  };
}
