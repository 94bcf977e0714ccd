// One gateway and one worker host, with a proxy between them and Redis.
import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSluice } from '../support/sluice.ts';
import { isReady, startHost } from './support.ts';

let redis, proxy, gateway;

beforeAll(async () => {
  redis = await startRedis(['--maxmemory-policy', 'volatile-lru', '--rename-command', 'CONFIG', '']);
  proxy = await startRedisProxy(redis);
  proxy.refuse();
  [gateway] = await Promise.all([startSluice('gateway', { redis: proxy }), startHost(proxy)]);
});

async function expectRefusal(detail = /Redis is unavailable/) {
  const replies = await Promise.all([gateway.create('next', { x: [1] }), gateway.get('/readyz')]);
  for (const { status, headers, body } of replies) {
    expect([status, body.code, headers.get('retry-after')]).toEqual([503, 'redis_unavailable', '1']);
    expect(body.detail).toMatch(detail);
  }
  expect((await gateway.get('/healthz')).status).toBe(200);
}

async function expectService() {
  await until(() => isReady(gateway));
  expect((await gateway.predict('next', { x: [1] })).body).toEqual({ y: [2] });
}

test('processes that start before Redis refuse work, and serve once it comes', async () => {
  await expectRefusal();
  proxy.restore();
  await expectService();
});

test('a frozen Redis gives 503, and service resumes when it thaws', async () => {
  proxy.freeze();
  await expectRefusal();
  proxy.restore();
  await expectService();
});

test('a lost reply to an enqueue, and a retry with the same key, make one job', async () => {
  const send = () => gateway.create('next', { x: [31_337] }, { 'idempotency-key': 'once' });
  const [lost] = await Promise.all([send(), proxy.dropReplyTo('[31337]')]);
  expect(lost.status).toBe(503);
  const retriedAt = Date.now();
  const { body } = await send();
  expect(Date.parse(body.created_at)).toBeLessThan(retriedAt);
  expect((await gateway.finished(body.id)).output).toEqual({ y: [31_338] });
  const { results } = (await gateway.get('/v1/predictions')).body;
  expect(results.filter(({ input }) => input.x[0] === 31_337)).toHaveLength(1);
});

test('flushed scripts are loaded again, at no cost to the caller', async () => {
  await redis.client.script('FLUSH');
  expect((await gateway.predict('next', { x: [1] })).body).toEqual({ y: [2] });
});

test('a newer format is refused by name, and left as it is', async () => {
  const known = await redis.client.getset('{sluice}:format', 99);
  await expectRefusal(/holds format 99, and this Sluice reads up to \d+\. Upgrade/);
  expect(await redis.client.getset('{sluice}:format', known)).toBe('99');
  await expectService();
});

test('eviction was warned of once, through all those reconnections and with no CONFIG', () => {
  expect(gateway.output().match(/maxmemory-policy is volatile-lru/g)).toHaveLength(1);
});
