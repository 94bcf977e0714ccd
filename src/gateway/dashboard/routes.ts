// The dashboard's files. They hold no data, so they need no key.

import { z } from 'zod';
import type { Gateway } from '../gateway.ts';
import { RouteGroup } from '../openapi/route-group.ts';
import activity from './activity.client.js';
import api from './api.client.js';
import chart from './chart.client.js';
import dom from './dom.client.js';
import format from './format.client.js';
import page from './index.html';
import jobs from './jobs.client.js';
import main from './main.client.js';
import panels from './panels.css';
import playground from './playground.client.js';
import series from './series.client.js';
import stages from './stages.client.js';
import status from './status.client.js';
import theme from './theme.css';

const scripts = { activity, api, chart, dom, format, jobs, main, playground, series, stages, status };

const files = new Map<string, { text: string; type: string }>([
  ...Object.entries(scripts).map(
    ([name, text]) => [`${name}.client.js`, { text, type: 'javascript' }] as const,
  ),
  ...Object.entries({ theme, panels }).map(([name, text]) => [`${name}.css`, { text, type: 'css' }] as const),
]);

/** With Trusted Types and no policy, the browser itself refuses to turn a string into markup. */
const policy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  'img-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

function textReply(text: string, type: string): Response {
  const headers = {
    'content-type': `text/${type}; charset=utf-8`,
    'content-security-policy': policy,
    'x-content-type-options': 'nosniff',
    'referrer-policy': 'same-origin',
    'cache-control': 'no-cache',
  };
  return new Response(text, { headers });
}

export function dashboardRoutes(gateway: Gateway): RouteGroup {
  return new RouteGroup(gateway, 'Operations', { needs: 'nothing' })
    .add('GET /', 'The dashboard', { reply: { 'text/html': z.string() } }, () => textReply(page, 'html'))
    .unlisted('GET /dashboard/:file', (c) => {
      const file = files.get(c.req.param('file') ?? '');
      return file ? textReply(file.text, file.type) : c.notFound();
    });
}
