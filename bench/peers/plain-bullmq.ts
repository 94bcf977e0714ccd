// The least that BullMQ can do behind Sluice's HTTP server: one empty job a request, and a worker that does nothing.
// Usage: plain-bullmq.ts REDIS_PORT [HTTP_PORT]. With no HTTP port it is the worker.
import { getRequestListener } from '@hono/node-server';
import { Queue, Worker } from 'bullmq';
import { Hono } from 'hono';
import { Redis } from 'ioredis';
import { HttpServer } from '../../src/entry/node-server.ts';

const [redisPort, port] = process.argv.slice(2).map(Number);
const connection = new Redis({ host: '127.0.0.1', port: redisPort, maxRetriesPerRequest: null });

if (port) {
  const queue = new Queue('empty', { connection });
  const app = new Hono()
    .post('/v1/predictions', async (c) => {
      await c.req.json();
      return c.json({ id: (await queue.add('empty', {})).id }, 201);
    })
    .get('/v1/predictions/:id', async (c) => {
      const state = await queue.getJobState(c.req.param('id'));
      return c.json({ status: state === 'completed' ? 'succeeded' : state });
    });
  await new HttpServer(getRequestListener(app.fetch)).listen({ host: '127.0.0.1', port });
} else {
  await new Worker('empty', async () => {}, { connection, concurrency: 64 }).waitUntilReady();
}
console.log('ready');
