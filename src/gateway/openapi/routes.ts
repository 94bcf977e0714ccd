import { Hono } from 'hono';

/** The document is built on first use, so that starting costs nothing. */
export const openApiRoutes = (): Hono =>
  new Hono().get('/openapi.json', async () => {
    const { documentText } = await import('./document.ts');
    return new Response(documentText, { headers: { 'content-type': 'application/json' } });
  });
