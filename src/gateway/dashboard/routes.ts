// The dashboard's files, which scripts/build-dashboard.mjs makes from client/. They hold no data, so they need no key.

import { z } from 'zod';
import type { DashboardFile, Gateway } from '../gateway.ts';
import { RouteGroup } from '../openapi/route-group.ts';

const types: Record<DashboardFile, string> = {
  'index.html': 'html',
  'app.client.js': 'javascript',
  'app.client.css': 'css',
};

/** With Trusted Types and no policy, the browser itself refuses to turn a string into markup. */
const policy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  'img-src data:',
  'media-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

export function dashboardRoutes(gateway: Gateway): RouteGroup {
  async function serve(file: DashboardFile): Promise<Response> {
    const headers = {
      'content-type': `text/${types[file]}; charset=utf-8`,
      'content-security-policy': policy,
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'same-origin',
      'cache-control': 'no-cache',
    };
    return new Response(await gateway.readDashboardFile(file), { headers });
  }

  return new RouteGroup(gateway, 'Operations', { needs: 'nothing' })
    .add('GET /', 'The dashboard', { reply: { 'text/html': z.string() } }, () => serve('index.html'))
    .unlisted('GET /dashboard/:file', (c) => {
      const file = c.req.param('file') ?? '';
      return Object.hasOwn(types, file) ? serve(file as DashboardFile) : c.notFound();
    });
}
