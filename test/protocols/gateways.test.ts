// What gateways do by themselves, with no worker running.
import { createHash, randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { formOf } from './support.ts';

const KiB = 1024;
const settings = (queue) => ({
  server: { max_body: '256KiB' },
  queue: { max_bytes: '512KiB', ...queue },
  keys: {
    ann: { secret: 'ann', admin: true },
    bob: { secret: 'bob', max_bytes: '100KiB' },
  },
});
let redis;
let ann;
let bob;
/** Another gateway on the same Redis, which keeps files only briefly. */
let brief;

beforeAll(async () => {
  redis = await startRedis();
  const files = { 'echo.py': 'def predict(inputs):\n    return inputs\n' };
  const config = { ...settings(), slices: { count: 1 }, models: { echo: { source: './echo.py' } } };
  const [first, second, worker] = await Promise.all([
    startSluice('gateway', { redis, config: settings() }),
    startSluice('gateway', { redis, config: settings({ keep_results: '100ms' }) }),
    startSluice('worker', { redis, files, config }),
  ]);
  [ann, bob, brief] = [first.as('ann'), first.as('bob'), second.as('ann')];
  await worker.until(async () => (await ann.get('/ping')).body.status === 'Healthy');
  await worker.stop();
});

const upload = async (client, content, fields) =>
  client.post('/v1/files', ...(await formOf({ content: new Blob([content]), ...fields })));
const remove = (client, { id }) => client.call('DELETE', `/v1/files/${id}`);
const storedBytes = async () => (await ann.get('/v1/status')).body.queue.bytes;

test('no health route is green once the workers have gone', async () => {
  await until(async () => (await ann.get('/ping')).status === 503);
  expect((await ann.get('/ping')).body.status).toBe('Unhealthy');
  for (const path of ['/v2/health/ready', '/v2/models/echo/ready'])
    expect((await ann.get(path)).status).toBe(503);
  expect((await ann.post('/v2/repository/index')).body).toMatchObject([{ state: 'UNAVAILABLE' }]);
  expect((await ann.post('/v2/repository/index', { ready: true })).body).toEqual([]);
  expect((await ann.get('/v2/health/live')).status).toBe(200);
});

test('a compression bomb is refused at the bound on a body', async () => {
  const bomb = gzipSync(Buffer.alloc(128 * KiB * KiB));
  const { status, body } = await ann.post('/v2/models/echo/infer', bomb, { 'content-encoding': 'gzip' });
  expect([status, body.error]).toEqual([413, expect.stringContaining('once decompressed')]);
});

test('the signing secret is never served', async () => {
  expect((await ann.get('/v1/webhooks/default/secret')).status).toBe(403);
});

describe('an upload', () => {
  test('is described by any gateway, to its own key alone', async () => {
    const content = randomBytes(1000);
    const { status, body: file } = await upload(ann, content, { metadata: '{"n":9007199254740993}' });
    const sha256 = createHash('sha256').update(content).digest('hex');
    expect([status, file]).toMatchObject([201, { size: 1000, checksums: { sha256 } }]);
    expect((await brief.get(`/v1/files/${file.id}`)).text).toContain('{"n":9007199254740993}');

    expect((await bob.get('/v1/files')).body.results).toEqual([]);
    expect((await bob.get(`/v1/files/${file.id}`)).status).toBe(404);
    expect((await bob.create('echo', { file: file.urls.get })).status).toBe(404);
    expect((await remove(bob, file)).status).toBe(404);
    expect((await ann.get(`/v1/predictions/${file.id}`)).status).toBe(404);
    expect((await remove(ann, file)).status).toBe(204);
    expect(await storedBytes()).toBe(0);
  });

  test('expires, and leaves nothing in Redis', async () => {
    const { body: file } = await upload(brief, randomBytes(1000));
    await until(async () => (await storedBytes()) === 0);
    expect((await ann.get(`/v1/files/${file.id}`)).status).toBe(404);
    expect(await redis.client.keys('*upload-*')).toEqual([]);
  });

  test('is listed newest first, a page at a time', async () => {
    const files = [];
    for (let count = 0; count < 102; count++) files.unshift((await upload(ann, 'a')).body);
    const first = (await ann.get('/v1/files')).body;
    const second = (await ann.get(first.next.slice(ann.url.length))).body;
    expect([first.results.length, second.next]).toEqual([100, null]);
    expect([...first.results, ...second.results]).toEqual(files);
    await Promise.all(files.map((file) => remove(ann, file)));
  });

  test("counts towards its key's bytes and the queue's, for jobs too", async () => {
    const held = [(await upload(bob, randomBytes(60 * KiB))).body];
    expect((await upload(bob, randomBytes(60 * KiB))).body).toMatchObject({
      status: 429,
      bound: 'keys.bob.max_bytes',
    });
    expect((await bob.create('echo', { text: 'a'.repeat(60 * KiB) })).status).toBe(429);
    for (const _ of [1, 2]) held.push((await upload(ann, randomBytes(200 * KiB))).body);
    const refusal = await upload(ann, randomBytes(200 * KiB));
    expect([refusal.body.bound, refusal.headers.has('retry-after')]).toEqual(['queue.max_bytes', true]);
    await Promise.all(held.map((file, index) => remove(index === 0 ? bob : ann, file)));
  });

  test('cannot be multiplied past the bound on a body', async () => {
    const { body: file } = await upload(ann, randomBytes(100 * KiB));
    expect((await ann.create('echo', { files: new Array(3).fill(file.urls.get) })).status).toBe(413);
    await remove(ann, file);
  });

  test('makes way once a job has its copy, and not before', async () => {
    const { body: unused } = await upload(ann, randomBytes(100 * KiB));
    const { body: used } = await upload(ann, randomBytes(100 * KiB));
    expect((await brief.create('echo', { file: used.urls.get })).status).toBe(201);
    expect((await upload(ann, randomBytes(240 * KiB))).status).toBe(201);
    expect((await ann.get(`/v1/files/${used.id}`)).status).toBe(404);
    expect((await ann.get(`/v1/files/${unused.id}`)).status).toBe(200);
  });
});
