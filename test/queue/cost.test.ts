// What the queue asks of Redis, counted in commands, and what it must still do with so few.
import { beforeAll, describe, expect, it } from 'vitest';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { commandsDuring, labelsOf, listening, openQueue, patience, succeeded } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

describe('with many keys', () => {
  async function backlogOfKeys(keys) {
    const queue = openQueue(redis);
    const owned = (n) => queue.submit(`${n % keys}:${Math.floor(n / keys)}`, { owner: `k${n % keys}` });
    const jobs = await Promise.all(range(3000).map(owned));
    const worker = await queue.takeLease();
    await worker.claim(0);
    return { queue, jobs, worker };
  }

  it('a submit, a poll and a claim take at most twice the commands of one key', async () => {
    const costs = [];
    for (const keys of [1, 1000]) {
      const { queue, jobs, worker } = await backlogOfKeys(keys);
      const steps = [
        () => queue.submit('more', { owner: 'k0' }),
        () => queue.store.read(jobs[2000].id, jobs[2000].owner),
        () => worker.claim(1),
      ];
      const counts = [];
      for (const step of steps) {
        await step();
        counts.push(Object.values(await commandsDuring(redis, step)).reduce((sum, calls) => sum + calls));
      }
      costs.push(counts);
    }
    for (const step of range(3)) expect(costs[1][step]).toBeLessThanOrEqual(2 * costs[0][step]);
  });

  it('every key has a turn before any has two, and positions say so despite one flood', async () => {
    const { queue, worker } = await backlogOfKeys(1000);
    const flood = await Promise.all(range(2000).map(() => queue.submit('flood', { owner: 'k0' })));
    expect(flood[500].position).toBe(503 + 999 * 3);
    expect((await queue.submit('new:0', { owner: 'new' })).position).toBe(1000);
    expect((await queue.submit('urgent', { owner: 'k9', priority: 'high' })).position).toBe(0);

    const labels = [];
    while (labels.length < 1002) labels.push(...labelsOf(await worker.claim(167)));
    expect(labels[0]).toBe('urgent');
    expect(new Set(labels.filter((label) => label.endsWith(':0'))).size).toBe(1001);
  });
});

describe('a plain call', () => {
  async function call(gateway, worker, fields = {}) {
    const answer = gateway.submit('j', { pollable: false, ...fields }, patience());
    return { answer, job: await until(async () => (await worker.claim(1))[0]) };
  }

  async function openWithWorker(through = redis) {
    const gateway = openQueue(through);
    const host = openQueue(redis, {}, gateway.prefix);
    await until(
      async () => (await redis.client.pubsub('CHANNELS', `${host.link.keys.base}gateway:*`)).length === 2,
    );
    return { gateway, worker: await host.takeLease(undefined, { offered: true }) };
  }

  it('leaves nothing stored once its result has been sent', async () => {
    const queue = openQueue(redis);
    await listening(redis, queue);
    const worker = await queue.takeLease(undefined, { offered: true });
    const { answer, job } = await call(queue, worker, { timeoutMs: 60_000 });
    await worker.settleAndClaim(0, [succeeded(job, '"sent"'), succeeded(job, '"again"')]);
    expect((await queue.keys()).filter((key) => /^(job|input|output|due|bytes)/.test(key))).toEqual([]);
    expect(String((await answer).output)).toBe('"sent"');
    expect((await queue.store.overview()).counters['succeeded|model.m']).toBe(1);
  });

  it('runs again if that message is lost', async () => {
    const proxy = await startRedisProxy(redis);
    const { gateway, worker } = await openWithWorker(proxy);
    const { answer, job } = await call(gateway, worker);
    await gateway.store.overview();
    proxy.freeze();
    await worker.settleAndClaim(0, [succeeded(job, '"lost"')]);
    proxy.cut();
    proxy.restore();
    const again = await until(async () => (await worker.claim(1))[0]);
    await worker.settleAndClaim(0, [succeeded(again, '"second"')]);
    expect(String((await answer).output)).toBe('"second"');
  });

  it('is stored if its gateway is not listening', async () => {
    const proxy = await startRedisProxy(redis);
    const { gateway, worker } = await openWithWorker(proxy);
    const { answer, job } = await call(gateway, worker);
    await gateway.store.overview();
    proxy.refuse();
    const channel = `${gateway.link.keys.base}gateway:*`;
    await until(async () => (await redis.client.pubsub('CHANNELS', channel)).length === 1);
    await worker.settleAndClaim(0, [succeeded(job, '"first"')]);
    proxy.restore();
    expect(String((await answer).output)).toBe('"first"');
  });

  it('to an upstream is stored, since it must not be sent twice', async () => {
    const queue = openQueue(redis);
    await listening(redis, queue);
    const worker = await queue.takeLease(undefined, { offered: true, of: 'upstream.u' });
    const { answer, job } = await call(queue, worker, { target: 'upstream.u' });
    await worker.settleAndClaim(0, [succeeded(job)]);
    expect(await answer).toMatchObject({ state: 'succeeded', isForgotten: undefined });
  });
});
