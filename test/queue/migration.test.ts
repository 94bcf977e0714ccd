// test/compat/data.test.ts opens a release's real data. Here the backlog is large.

import { beforeAll, expect, it } from 'vitest';
import { range } from '../support/loops.ts';
import { startRedis } from '../support/redis.ts';
import { runSluice } from '../support/sluice.ts';
import { labelsOf, openQueue, succeeded, target } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

/** Format 1 has much the same records and lanes. In place of the indexes it lists lanes, and each key's jobs. */
async function turnIntoFormat1(queue) {
  const { base, format } = queue.link.keys;
  for (const priority of ['high', 'low']) {
    const rotation = `${base}rotation:${target}:${priority}`;
    for (const lane of await redis.client.zrange(rotation, 0, -1))
      await redis.client.zadd(`${base}lanes:${target}`, 1, lane);
    await redis.client.del(rotation, `${base}queued:${target}:${priority}`);
  }
  for (const owner of ['a', 'b'])
    await redis.client.rename(`${base}index:key:${owner}`, `${base}list:${owner}`);
  await redis.client.del(await redis.client.keys(`${base}index:*`));
  await redis.client.set(format, 1);
}

it('migrates a large backlog in short steps, and carries on after a process that stopped midway', async () => {
  const queue = openQueue(redis);
  const allowance = { rate: { count: 1, windowMs: 60_000 }, burst: 1, maxDelayMs: 150_000 };
  await Promise.all([
    ...range(7000).map((n) => queue.submit(`a${n}`)),
    ...range(2).map((n) => queue.submit(`b${n}`, { owner: 'b', allowance })),
    queue.submit('urgent', { priority: 'high' }),
  ]);
  await turnIntoFormat1(queue);

  const { base, format } = queue.link.keys;
  const run = queue.link.run.bind(queue.link);
  let calls = 0;
  queue.link.run = (...args) => (++calls === 3 ? Promise.reject(new Error('killed')) : run(...args));
  await expect(queue.store.overview()).rejects.toThrow('killed');
  expect(await redis.client.get(format)).toBe('2');
  expect(await redis.client.zcard(`${base}queued:${target}:low`)).toBeLessThanOrEqual(2000);

  expect((await queue.store.overview()).backlogs).toMatchObject([{ target, queued: 7003 }]);
  const counts = [{}, { owner: 'b' }, { target }].map((filter) => queue.store.search.count(filter));
  expect(await Promise.all(counts)).toEqual([7003, 2, 7003]);
  const claim = await (await queue.takeLease()).settleAndClaim(5);
  expect(labelsOf(claim.jobs)).toEqual(['urgent', 'a0', 'a1', 'a2', 'b0']);
  expect(claim.nextStartMs).toBeGreaterThan(0);
  expect((await queue.keys()).filter((key) => /^(lanes|list|migration)/.test(key))).toEqual([]);
});

it("counts a version's jobs under its model, and queues them apart", async () => {
  const queue = openQueue(redis);
  await queue.submit('plain');
  await queue.store.cancel((await queue.submit('gone', { target: `${target}@1` })).id, 'a');
  await queue.submit('pinned', { target: `${target}@1` });
  const worker = await queue.takeLease();
  await worker.lease.leave((await worker.claim(5)).map((job) => succeeded(job)));
  const { counters, backlogs } = await queue.store.overview();
  expect(counters).toEqual({ 'accepted|model.m': 3, 'canceled|model.m': 1, 'succeeded|model.m': 1 });
  expect(backlogs.filter(({ queued }) => queued > 0)).toMatchObject([{ target: `${target}@1`, queued: 1 }]);
});

it('is not started by sluice doctor, which only looks', async () => {
  await redis.client.set('{sluice}:format', 1);
  const doctor = await runSluice(['doctor', '--config', '/dev/null', '--redis', redis.url]);
  await doctor.exited;
  expect(doctor.output()).toContain('keeps an append-only file');
  expect(await redis.client.get('{sluice}:format')).toBe('1');
});
