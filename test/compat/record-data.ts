// Has a release leave one of everything in Redis, and then die.
import assert from 'node:assert/strict';
import { until } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startUpstream } from '../support/upstream.ts';
import { saveKeys } from './redis-data.ts';
import { configFor, echo } from './service.ts';
import { start, upload } from './support.ts';

export async function recordData(build, files) {
  const redis = await startRedis();
  const proxy = await startRedisProxy(redis);
  const receiver = await startReceiver(() => 503);
  const upstream = await startUpstream({
    answer: (call, response) => call.url === '/hang' || echo(call, response),
  });
  const config = configFor({ receiver, upstream });
  const gateway = await start(build, 'gateway', { files, config, redis: proxy });
  const worker = await start(build, 'worker', { files, config, redis, env: { HOLD_JOBS: '1' } });

  const ids = {};
  const finished = {};
  const webhook = { webhook: `${receiver.url}/hook` };
  const poll = async (name) => (await gateway.get(`/v1/predictions/${ids[name]}`)).body;
  const relay = (method, path, body) =>
    gateway.call(method, `/relay/echo${path}`, body, { prefer: 'respond-async' });
  async function keep(name, request) {
    const { status, body, text } = await request;
    assert(status < 300, `${name}: ${text}`);
    ids[name] = body.id;
    return body;
  }
  async function finish(name, request) {
    await keep(name, request);
    finished[name] = await gateway.finished(ids[name]);
  }

  await worker.until(async () => (await gateway.get('/v1/models')).body.data.length === 4);
  await finish('succeeded', gateway.create('plus', { x: [[1, 2]] }, { 'idempotency-key': 'first' }));
  await finish('handled', gateway.create('handled', { n: 1 }));
  await finish('embedded', gateway.create('embed', { text: 'hello world' }));
  await finish('failed', gateway.create('shout', { fail: true }));
  await finish('relayed', relay('POST', '/done?a=1', { n: 1 }));
  const file = (await upload(gateway, 'from a file')).body;
  await worker.until(async () =>
    (await gateway.get('/v1/models')).body.data.every(({ state }) => state === 'ready'),
  );
  const models = (await gateway.get('/v1/models')).body.data;

  await keep('retriedWebhook', gateway.create('plus', { x: [[3]] }, {}, webhook));
  await until(async () => (await poll('retriedWebhook')).delivery?.attempts === 1);
  await keep('running', gateway.create('shout', { text: 'running', hold: true }));
  await keep('sentGet', relay('GET', '/hang'));
  await keep('sentPost', relay('POST', '/hang', { n: 2 }));
  await until(async () => (await poll('running')).status === 'processing' && upstream.calls.length === 3);
  await worker.killAll();

  await keep('queued', gateway.create('plus', { x: [[10, 20]] }, { 'idempotency-key': 'second' }));
  await keep('queuedHandled', gateway.create('handled', { n: 4 }));
  await keep('queuedText', gateway.create('embed', { text: ['hello', 'world'] }));
  await keep('queuedWebhook', gateway.create('plus', { x: [[5]] }, {}, webhook));
  await keep('queuedRelay', relay('POST', '/later?b=2', { n: 3 }));
  const scheduledAt = {};
  for (const [name, key] of Object.entries({ scheduled: 'paced-secret', distant: 'rare-secret' })) {
    // The first job spends the key's burst.
    await keep(`${name}First`, gateway.as(key).create('plus', { x: [[0]] }));
    scheduledAt[name] = (await keep(name, gateway.as(key).create('plus', { x: [[7]] }))).scheduled_at;
    assert(scheduledAt[name]);
  }
  await keep('owedWebhook', gateway.create('plus', { x: [[6]] }, {}, webhook));
  await keep('overdue', gateway.create('plus', { x: [[8]] }, { 'cancel-after': '5s' }));
  assert.equal((await poll('running')).status, 'processing');
  assert.equal((await poll('retriedWebhook')).delivery.attempts, 1);

  // The gateway dies between ending a job and handing its delivery to BullMQ.
  const lost = proxy.dropReplyTo(ids.owedWebhook);
  gateway.post(`/v1/predictions/${ids.owedWebhook}/cancel`).catch(() => {});
  await lost;
  await gateway.killAll();
  assert.equal(await redis.client.zcard('{sluice}:owed'), 1);

  const keys = await saveKeys(redis.client);
  return { origin: gateway.url, receiver: receiver.address, ids, scheduledAt, finished, file, models, keys };
}
