// The relay while its workers, and Redis, are being lost.
import { setTimeout as delay } from 'node:timers/promises';
import { afterEach, expect, test } from 'vitest';
import { range } from '../support/loops.ts';
import { cleanUp, signal, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSluice } from '../support/sluice.ts';
import { peakOf } from '../support/upstream.ts';
import { later, mocksFor, openStream, replying, startFleet } from './support.ts';

afterEach(cleanUp);

const limit = { count: 30, windowMs: 1000 };
const paced = { limits: ['30/s'], concurrency: 20, mock: { limits: [limit], latencyMs: 200 } };

const queueAll = (gateways, name, count) =>
  Promise.all(
    range(count).map(
      async (n) => (await gateways[n % gateways.length].post(`/relay/${name}/${n}`, {}, later)).body.id,
    ),
  );
const endsOf = (finals) => [...new Set(finals.map(({ code, status }) => code ?? status))].sort();
const pathsOf = ({ calls }) => calls.map(({ url }) => url);

test('killing relay workers mid-burst breaks no limit, repeats no POST and strands no job', async () => {
  const { mocks, upstreams } = await mocksFor({ careful: paced, bold: { ...paced, safe_to_repeat: true } });
  const { gateways, workers } = await startFleet(upstreams);
  const relays = workers.flatMap((worker) => worker.pidsOf('relay.js'));
  const answer = mocks.careful.answer;
  // Every worker dies while this call is in flight, one of them with its supervisor.
  mocks.careful.answer = (call, response) => {
    if (call !== mocks.careful.calls[20]) return answer(call, response);
    for (const pid of [workers[0].pid, ...relays]) signal(pid, 'SIGKILL');
  };
  const ids = await Promise.all(['careful', 'bold'].map((name) => queueAll(gateways, name, 100)));
  const [careful, bold] = await Promise.all(ids.map((each) => Promise.all(each.map(gateways[0].finished))));

  expect(endsOf(careful)).toEqual(['outcome_unknown', 'succeeded']);
  expect(new Set(pathsOf(mocks.careful)).size).toBe(mocks.careful.calls.length);
  expect(endsOf(bold)).toEqual(['succeeded']);
  for (const { calls } of Object.values(mocks)) expect(peakOf(calls, limit)).toBeLessThanOrEqual(limit.count);
});

test('a worker that is stopped finishes its calls and hands back the rest', async () => {
  const { mocks, upstreams } = await mocksFor({ api: paced });
  const { gateways, workers } = await startFleet(upstreams);
  const ids = await queueAll(gateways, 'api', 80);
  await until(() => mocks.api.calls.length >= 10);
  expect(await Promise.all(workers.slice(1).map((worker) => worker.stop()))).toEqual([0, 0]);
  expect(endsOf(await Promise.all(ids.map(gateways[0].finished)))).toEqual(['succeeded']);
  expect(mocks.api.calls).toHaveLength(80);
});

test('flushing the scripts and restarting Redis never lifts the limit', async () => {
  const { mocks, upstreams } = await mocksFor({ api: { ...paced, safe_to_repeat: true } });
  const { gateways, redis } = await startFleet(upstreams);
  const ids = await queueAll(gateways, 'api', 120);
  await redis.client.script('FLUSH');
  await until(() => mocks.api.calls.length >= 45);
  await redis.restart();
  const finals = await Promise.all(ids.map((id) => until(() => gateways[0].finished(id))));
  expect(endsOf(finals)).toEqual(['succeeded']);
  expect(peakOf(mocks.api.calls, limit)).toBeLessThanOrEqual(limit.count);
});

/** A gateway whose Redis is behind a proxy, and a worker with a direct line. */
async function streamingPair(server = {}) {
  const { mocks, upstreams } = await mocksFor({ api: { limits: ['100/s'] } });
  const redis = await startRedis();
  const proxy = await startRedisProxy(redis);
  const config = { upstreams, server };
  const worker = await startSluice('worker', { redis, config });
  const gateway = await startSluice('gateway', { redis: proxy, config, ready: true });
  return { mock: mocks.api, redis, proxy, worker, gateway };
}

test('chunks that are lost with Redis leave no hole in a stream', async () => {
  const { mock, redis, proxy, gateway } = await streamingPair();
  const stream = await openStream(gateway, mock, '/relay/api');
  const listeners = async () => (await redis.client.pubsub('CHANNELS', '*gateway:*')).length;
  const spy = redis.client.duplicate();
  await spy.psubscribe('*gateway:*');
  const published = new Promise((resolve) => spy.once('pmessage', resolve));

  proxy.refuse();
  await until(async () => (await listeners()) === 0);
  stream.source.write('data: 2\n\n');
  await published;
  spy.disconnect();
  proxy.restore();
  await until(listeners);
  stream.source.end('data: 3\n\n');
  expect(await stream.read()).toBe('data: 1\n\ndata: 2\n\ndata: 3\n\n');
});

test('a stream whose worker is killed breaks, and even a GET is not sent again', async () => {
  const { mock, worker, gateway } = await streamingPair();
  const stream = await openStream(gateway, mock, '/relay/api', { method: 'GET' });
  mock.answer = replying(200);
  signal(worker.pidsOf('relay.js')[0], 'SIGKILL');
  await expect(stream.read()).rejects.toThrow();
  await gateway.get('/relay/api/next');
  expect(pathsOf(mock)).toEqual(['/', '/next']);
});

test('a stream may outlast server.max_wait while it keeps coming', async () => {
  const { mock, gateway } = await streamingPair({ max_wait: '8s' });
  const stream = await openStream(gateway, mock, '/relay/api');
  for (const _ of range(60)) {
    await delay(200);
    stream.source.write(':\n');
  }
  stream.source.end();
  expect(await stream.read()).toBe(`data: 1\n\n${':\n'.repeat(60)}`);
});
