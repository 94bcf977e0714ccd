// A gateway whose workers have all gone, on a Redis capped at 64 MB.
import { beforeAll, expect, it } from 'vitest';
import { identity } from '../support/graphs.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';

let redis, gateway;
const startWorker = () =>
  startSluice('worker', {
    redis,
    config: { slices: { count: 1 } },
    graphs: { same: identity('string', ['batch']) },
  });

beforeAll(async () => {
  redis = await startRedis(['--maxmemory', '64mb', '--maxmemory-policy', 'noeviction']);
  const worker = await startWorker();
  gateway = await startSluice('gateway', { redis, ready: true, config: { server: { max_wait: '1s' } } });
  await worker.stop();
});

it('is not ready, but accepts jobs and still checks them', async () => {
  expect((await gateway.get('/readyz')).body).toMatchObject({
    status: 503,
    detail: expect.stringContaining('no worker'),
  });
  expect((await gateway.get('/readyz?workers=optional')).status).toBe(200);
  expect((await gateway.get('/v1/status')).body.models).toMatchObject([{ name: 'same', state: 'offline' }]);
  expect((await gateway.create('same', { x: [1] })).status).toBe(422);
});

it('applies a deadline, and ends a plain call with 504', async () => {
  const { body } = await gateway.create('same', { x: ['late'] }, { 'cancel-after': '0.1' });
  expect(await gateway.finished(body.id)).toMatchObject({
    status: 'failed',
    code: 'deadline_exceeded',
    started_at: null,
  });
  expect((await gateway.predict('same', { x: ['late'] })).body).toMatchObject({
    status: 504,
    bound: 'server.max_wait',
  });
});

it('refuses 1 MB inputs before Redis is full, and finishes every one that it accepted', async () => {
  const textOf = (n) => String(n).padEnd(1e6, 'x');
  const accepted = [];
  let reply = await gateway.create('same', { x: [textOf(0)] });
  while (reply.status === 201 && accepted.length < 100) {
    accepted.push(reply.body.id);
    reply = await gateway.create('same', { x: [textOf(accepted.length)] });
  }
  expect(reply.body).toMatchObject({ status: 429, code: 'queue_full', bound: 'maxmemory' });
  expect(Number(reply.headers.get('retry-after'))).toBeGreaterThan(0);
  expect(accepted.length).toBeGreaterThan(20);

  await startWorker();
  for (const [n, id] of accepted.entries())
    expect((await gateway.finished(id)).output.y[0] === textOf(n)).toBe(true);
  expect(await redis.client.info('errorstats')).not.toContain('OOM');
  expect((await gateway.create('same', { x: [textOf(0)] })).status).toBe(201);
});
