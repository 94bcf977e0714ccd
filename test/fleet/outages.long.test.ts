import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSluice } from '../support/sluice.ts';
import { creation, isReady, plainCall, startFleet, startLoad, unreconciled } from './support.ts';
import { startCluster, startGuardedRedis } from './topologies.ts';

/** `damage` resolves once it is over. */
async function expectToSurvive({ gateway }, callers, damage) {
  const accepted = new Map();
  const loads = [startLoad(callers, creation(gateway, accepted)), startLoad(callers, plainCall(gateway))];
  await Promise.all(loads.map((load) => load.progress()));
  await damage();
  await until(() => isReady(gateway));
  await Promise.all(loads.map((load) => load.progress()));
  for (const { failures } of await Promise.all(loads.map((load) => load.stop()))) {
    // A plain call that was in flight may also outlast its wait.
    expect(failures.filter((code) => !['redis_unavailable', 'wait_timeout'].includes(code))).toEqual([]);
  }
  expect(await unreconciled(gateway, accepted)).toEqual([]);
  expect(await plainCall(gateway)(1)).toBeNull();
}

test.concurrent.each([
  ['idle', 0],
  ['under load', 4],
])('Redis is killed for 2, 15 and 60 seconds, %s', async (_, callers) => {
  const fleet = await startFleet();
  const workers = fleet.hosts[0].pidsOf('.js');
  for (const seconds of [2, 15, 60]) {
    await expectToSurvive(fleet, callers, async () => {
      await fleet.redis.process.killAll();
      expect(await isReady(fleet.gateway)).toBe(false);
      await delay(seconds * 1000);
      await fleet.redis.restart();
    });
  }
  expect(fleet.hosts[0].pidsOf('.js')).toEqual(workers);
});

test.concurrent('connections that are cut, or go silent for good, are replaced', async () => {
  const proxy = await startRedisProxy(await startRedis());
  const fleet = await startFleet({ redis: proxy });
  await expectToSurvive(fleet, 4, proxy.cut);
  await expectToSurvive(fleet, 4, proxy.sever);
  await expectToSurvive(fleet, 0, async () => {
    // This time the replacements die too, in the middle of their handshake.
    proxy.freeze();
    proxy.cut();
    await until(() => proxy.connections() >= 6);
    proxy.sever();
    proxy.restore();
  });
});

test.concurrent('a Redis that comes back empty is filled in again', async () => {
  const { redis, gateway } = await startFleet();
  expect(await plainCall(gateway)(1)).toBeNull();
  await redis.client.flushall();
  await until(() => isReady(gateway));
  expect(await plainCall(gateway)(2)).toBeNull();
});

test.concurrent('a wrong password or an untrusted certificate is named in the log, and no password is', async () => {
  const { url, certificate } = await startGuardedRedis('right-secret');
  for (const [redis, env, cause] of [
    [{ url: url.replace('right', 'wrong') }, { NODE_EXTRA_CA_CERTS: certificate }, /WRONGPASS/],
    [{ url }, {}, /self.signed certificate/],
  ]) {
    const gateway = await startSluice('gateway', { redis, env: { ...env, SLUICE_LOG_LEVEL: 'debug' } });
    const { status, text } = await gateway.get('/readyz');
    expect(status).toBe(503);
    await until(() => cause.test(gateway.output()));
    expect(text + gateway.output()).not.toContain('-secret');
    await gateway.stop();
  }
});

test.concurrent('a plain URL to a Cluster is told the right scheme', async () => {
  const { nodes, owner } = await startCluster();
  const gateway = await startSluice('gateway', { redis: nodes.find((node) => node !== owner) });
  expect((await gateway.get('/readyz')).body.detail).toContain('redis+cluster://');
});
