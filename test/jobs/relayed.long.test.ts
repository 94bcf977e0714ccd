// Where retries, outages, a key's budget and a reload meet.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { ran } from '../cli/support.ts';
import { dropping, later, mocksFor, replying, statusOf } from '../relay/support.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { reload } from '../teams/support.ts';

const keys = {
  ops: { secret: 'ops', admin: true },
  app: { secret: 'app' },
  thrifty: { secret: 'thrifty', limits: ['100000 tokens/36500d'] },
};
const roomy = { limits: ['1000/s'] };
let mocks, sluice, ops, app;

beforeAll(async () => {
  const started = await mocksFor({
    doubtful: roomy,
    expired: { ...roomy, headers: { authorization: 'Bearer stale-key' } },
    scarce: { limits: ['1/h'] },
    narrowed: { ...roomy, allow: ['POST /kept', 'POST /withdrawn'] },
  });
  mocks = started.mocks;
  const config = { keys, upstreams: started.upstreams };
  sluice = await startSluice('serve', { redis: await startRedis(), config, ready: true });
  [ops, app] = [sluice.as('ops'), sluice.as('app')];
});

const retryAll = async (filters) => (await ops.post('/v1/admin/predictions/retry', filters)).body;

async function reloadWith(from, to) {
  const file = join(sluice.folder, 'sluice.toml');
  writeFileSync(file, readFileSync(file, 'utf8').replace(from, to));
  expect((await reload(ops)).status).toBe('succeeded');
}

describe('a retry', () => {
  it('of many repeats a call that may have been acted on only when told that it is safe', async () => {
    const mock = mocks.doubtful;
    mock.answer = dropping;
    await app.post('/relay/doubtful/cut', {});
    mock.answer = () => {};
    const { id } = (await app.post('/relay/doubtful/late', {}, { ...later, 'cancel-after': '5s' })).body;
    expect((await app.finished(id)).code).toBe('deadline_exceeded');
    mock.answer = replying(400);
    await app.post('/relay/doubtful/answered', {});

    mock.answer = replying(200);
    expect(await retryAll({ upstream: 'doubtful' })).toMatchObject({
      count: 1,
      skipped: [{ count: 2, reason: expect.stringContaining('safe_to_repeat') }],
    });
    const env = { SLUICE_URL: sluice.url, SLUICE_KEY: 'ops' };
    const { stdout } = await ran(['jobs', 'retry', '--upstream', 'doubtful', '--safe-to-repeat'], { env });
    expect(stdout).toContain('Retried 2 jobs.');
    await until(() => mock.calls.length === 6);
    expect((await ops.post('/v1/admin/predictions/cancel', { safe_to_repeat: true })).status).toBe(422);
  });

  it('of one job refuses fields, which it would not apply', async () => {
    const [{ id }] = (await ops.get('/v1/admin/predictions?only=error')).body.results;
    expect((await app.post(`/v1/predictions/${id}/retry`, { delay: '1h' })).status).toBe(422);
    expect((await app.post(`/v1/predictions/${id}/retry`, {})).status).toBe(201);
  });
});

it('holds calls whose callers have stopped waiting, and retries, until a reload mends the key', async () => {
  const mock = mocks.expired;
  mock.answer = (call, response) =>
    replying(call.headers.authorization === 'Bearer fresh-key' ? 200 : 401)(call, response);
  const briefly = { prefer: 'respond-async, wait=1' };
  for (const n of range(5)) expect((await app.post(`/relay/expired/${n}`, {}, briefly)).status).toBe(401);
  expect((await statusOf(ops, 'expired')).state).toBe('down');
  // The queue is still of use.
  expect((await ops.get('/readyz')).status).toBe(200);

  await ops.post('/v1/admin/upstreams/expired/pause');
  await Promise.all(range(20).map((n) => app.post(`/relay/expired/late/${n}`, {}, briefly)));
  expect((await retryAll({ upstream: 'expired' })).count).toBe(5);
  await ops.post('/v1/admin/upstreams/expired/resume');
  await until(() => mock.calls.length >= 7, 'two probes');
  await reloadWith('stale-key', 'fresh-key');
  const totalOf = async (query) =>
    (await ops.get(`/v1/admin/predictions?upstream=expired&${query}`)).body.total;
  await until(async () => (await totalOf('status=succeeded')) === 30);
  expect(await totalOf('reply_status=200')).toBe(25);
});

it('charges a key nothing for a call that a worker held and never sent', async () => {
  await app.post('/relay/scarce/first', {});
  const thrifty = sluice.as('thrifty');
  const body = { model: 'm', messages: [], max_tokens: 5000 };
  const { id } = (await thrifty.post('/relay/scarce/chat', body, later)).body;
  await until(async () => (await thrifty.get(`/v1/predictions/${id}`)).body.status === 'processing');
  await thrifty.post(`/v1/predictions/${id}/cancel`);
  expect((await thrifty.get('/v1/usage')).body).toMatchObject({ results: [], limits: [{ used: 0 }] });
});

it('does not send a queued call that `allow` has ceased to list', async () => {
  mocks.narrowed.answer = replying(200);
  await ops.post('/v1/admin/upstreams/narrowed/pause');
  const queue = async (path) => (await app.post(`/relay/narrowed/${path}`, {}, later)).body.id;
  const ids = [await queue('kept'), await queue('withdrawn')];
  await reloadWith('/withdrawn', '/other');
  await ops.post('/v1/admin/upstreams/narrowed/resume');
  expect(await Promise.all(ids.map(app.finished))).toMatchObject([
    { status: 'succeeded' },
    { status: 'failed', code: 'forbidden' },
  ]);
  expect(mocks.narrowed.calls.map(({ url }) => url)).toEqual(['/kept']);
});
