import { beforeAll, describe, expect, it } from 'vitest';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { labelsOf, openQueue, patience, succeeded } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

const submitAll = (queue, prefix, count, fields) =>
  Promise.all(range(count).map((n) => queue.submit(`${prefix}${n}`, fields)));

async function claimSingly(worker, count) {
  const labels = [];
  while (labels.length < count) labels.push(...labelsOf(await worker.claim(1)));
  return labels;
}

describe('order', () => {
  it('serves a lane in order of arrival, across writes', async () => {
    const queue = openQueue(redis);
    const jobs = await submitAll(queue, 'j', 200);
    expect(jobs.map(({ position }) => position)).toEqual(range(200));
    expect(labelsOf(await (await queue.takeLease()).claim(200))).toEqual(range(200).map((n) => `j${n}`));
  });

  it('shares one write among simultaneous calls', async () => {
    const queue = openQueue(redis);
    await queue.submit('loads the script');
    const scriptCalls = async () =>
      Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.client.info('commandstats'))[1]);
    const before = await scriptCalls();
    await submitAll(queue, 'j', 128);
    expect((await scriptCalls()) - before).toBeLessThan(8);
  });

  it("does not put one key's backlog in front of another key", async () => {
    const queue = openQueue(redis);
    await submitAll(queue, 'a', 100);
    const late = await submitAll(queue, 'b', 2, { owner: 'b' });
    expect(late.map(({ position }) => position)).toEqual([1, 3]);
    expect(await claimSingly(await queue.takeLease(), 6)).toEqual(['a0', 'b0', 'a1', 'b1', 'a2', 'a3']);
  });

  it('serves waiting callers first, and keeps a tenth for background jobs', async () => {
    const queue = openQueue(redis);
    await submitAll(queue, 'low', 50);
    await submitAll(queue, 'high', 200, { priority: 'high' });
    const worker = await queue.takeLease();
    const singly = await claimSingly(worker, 20);
    expect(singly.flatMap((label, index) => (label.startsWith('low') ? index : []))).toEqual([9, 19]);
    expect(labelsOf(await worker.claim(50)).filter((label) => label.startsWith('low'))).toHaveLength(5);
  });

  it('keeps a share for background jobs behind jobs of many rows', async () => {
    const queue = openQueue(redis);
    await submitAll(queue, 'low', 50);
    await submitAll(queue, 'high', 50, { priority: 'high', rows: 64 });
    const worker = await queue.takeLease();
    const labels = [];
    for (const _ of range(10)) labels.push(...labelsOf(await worker.claim(32)));
    expect(labels.filter((label) => label.startsWith('high'))).toHaveLength(10);
    expect(labels).toContain('low0');
  });

  it('serves the newest synchronous caller while callers hang up, and keeps pollable jobs in order', async () => {
    const queue = openQueue(redis);
    const waits = range(4).map(patience);
    const calls = waits.map((wait, n) =>
      queue.submit(`sync${n}`, { pollable: false, priority: 'high' }, wait),
    );
    await submitAll(queue, 'poll', 2, { priority: 'high' });
    const worker = await queue.takeLease();
    waits[0].hangUp();
    const { id } = await calls[0];
    while (await redis.client.exists(`${queue.link.keys.base}job:${id}`));
    const labels = labelsOf(await worker.claim(10));
    expect(labels.filter((label) => label.startsWith('poll'))).toEqual(['poll0', 'poll1']);
    expect(labels.filter((label) => label.startsWith('sync'))).toEqual(['sync3', 'sync2', 'sync1']);
    await queue.store.close();
  });

  it('claims no job before its start, and says when the next one is', async () => {
    const queue = openQueue(redis);
    const allowance = { rate: { count: 1, windowMs: 60_000 }, burst: 2, maxDelayMs: 150_000 };
    const jobs = await submitAll(queue, 'j', 4, { allowance });
    expect(jobs.map(({ startAt, createdAt }) => startAt - createdAt)).toEqual([0, 0, 60_000, 120_000]);
    await expect(queue.submit('late', { allowance })).rejects.toMatchObject({
      code: 'rate_limited',
      details: { bound: 'keys.a.max_delay', retryAfterMs: expect.closeTo(30_000, -4) },
    });
    const claim = await (await queue.takeLease()).settleAndClaim(10);
    expect([labelsOf(claim.jobs), claim.nextStartMs]).toEqual([['j0', 'j1'], expect.closeTo(60_000, -4)]);
  });
});

describe('one final state', () => {
  it("puts a dead worker's jobs back at the front, and ignores its late results", async () => {
    const queue = openQueue(redis);
    const [first] = await submitAll(queue, 'j', 4);
    const dead = await queue.takeLease('dead');
    await dead.claim(2);
    await queue.sweep('dead');

    const heir = await queue.takeLease();
    const jobs = await heir.claim(4);
    expect([labelsOf(jobs), jobs.map(({ attempts }) => attempts)]).toEqual([
      ['j0', 'j1', 'j2', 'j3'],
      [1, 1, 0, 0],
    ]);
    expect(await dead.settleAndClaim(1, [succeeded(first, '"late"')])).toBeNull();
    await heir.settleAndClaim(0, [succeeded(first, '"first"'), succeeded(first, '"again"')]);
    expect(String((await queue.store.read(first.id, 'a')).output)).toBe('"first"');
  });

  it('fails a job whose workers keep dying', async () => {
    const queue = openQueue(redis);
    const { id } = await queue.submit('fatal');
    for (const n of range(6)) {
      expect(await (await queue.takeLease(`doomed${n}`)).claim(1)).toHaveLength(1);
      await queue.sweep(`doomed${n}`);
    }
    expect(await queue.store.read(id, 'a')).toMatchObject({
      state: 'failed',
      report: { code: 'too_many_attempts' },
    });
  });

  it('hands jobs back at no cost when a lease is left', async () => {
    const queue = openQueue(redis);
    const { id } = await queue.submit('j');
    const worker = await queue.takeLease();
    await worker.claim(1);
    await worker.lease.leave();
    expect(await queue.store.read(id, 'a')).toMatchObject({ state: 'queued', attempts: 0 });
  });

  it('keeps a cancellation that came before the result, and tells the worker', async () => {
    const queue = openQueue(redis);
    const job = await queue.submit('j');
    const worker = await queue.takeLease('told');
    const dropped = [];
    worker.lease.listener = { onDrop: (id) => dropped.push(id), onWake() {}, onLost() {} };
    await until(async () => (await redis.client.pubsub('NUMSUB', queue.link.keys.worker('told')))[1] === 1);
    await worker.claim(1);
    await queue.store.cancel(job.id, 'a');
    await worker.settleAndClaim(0, [succeeded(job)]);
    expect(await queue.store.read(job.id, 'a')).toMatchObject({ state: 'canceled', output: undefined });
    await until(() => dropped.includes(job.id));
  });

  it('offers a lease again if the one called for was never added', async () => {
    const queue = openQueue(redis);
    await queue.submit('j');
    const waitKey = `${queue.link.keys.base}bull:model.m:wait`;
    await until(() => redis.client.del(waitKey));
    await until(() => queue.sweep().then(() => redis.client.llen(waitKey)));
  });

  it('gives a waiting caller a result too large for a letter', async () => {
    const queue = openQueue(redis);
    const call = queue.submit('j', { pollable: false }, patience());
    const worker = await queue.takeLease();
    const [job] = await worker.claim(1);
    await worker.settleAndClaim(0, [succeeded(job, 'x'.repeat(1e6))]);
    expect((await call).output).toHaveLength(1e6);
  });
});

describe('memory', () => {
  const big = { payload: Buffer.alloc(100_000) };

  it('refuses past the bound of a key or of the queue, and names it', async () => {
    const queue = openQueue(redis, { max_bytes: '450kB' });
    const limited = { ...big, allowance: { burst: 1, maxDelayMs: 0, maxBytes: 250_000 } };
    await submitAll(queue, '', 2, limited);
    await expect(queue.submit('', limited)).rejects.toMatchObject({
      status: 429,
      details: { bound: 'keys.a.max_bytes' },
    });
    await submitAll(queue, '', 2, { ...big, owner: 'b' });
    await expect(queue.submit('', big)).rejects.toMatchObject({
      status: 429,
      details: { bound: 'queue.max_bytes' },
    });
    await expect(queue.submit('', { payload: Buffer.alloc(500_000) })).rejects.toMatchObject({ status: 413 });
  });

  it('makes room from results that were collected, never from those that were not', async () => {
    const queue = openQueue(redis, { max_bytes: '250kB' });
    const [collected, uncollected] = await submitAll(queue, 'j', 2);
    const worker = await queue.takeLease();
    await worker.settleAndClaim(
      0,
      (await worker.claim(2)).map((job) => succeeded(job, '0'.repeat(100_000))),
    );
    await expect(queue.submit('', big)).rejects.toMatchObject({ code: 'queue_full' });
    await queue.store.read(collected.id, 'a');
    await queue.submit('', big);
    await expect(queue.store.read(collected.id, 'a')).rejects.toMatchObject({ status: 404 });
    expect((await queue.store.read(uncollected.id, 'a')).output).toHaveLength(100_000);
  });

  it('reserves room for results that are larger than their inputs', async () => {
    const queue = openQueue(redis, { max_bytes: '1MB' });
    await queue.submit('j');
    const worker = await queue.takeLease();
    await worker.settleAndClaim(0, [succeeded((await worker.claim(1))[0], '0'.repeat(100_000))]);
    const outcomes = await Promise.allSettled(range(20).map(() => queue.submit('small')));
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(8);
  });

  it('leaves nothing of a job behind, however it ended', async () => {
    const queue = openQueue(redis, { keep_results: '1ms' });
    await submitAll(queue, 'done', 20);
    await queue.submit('once', { idempotency: { key: 'k', fingerprint: 'f' } });
    const call = queue.submit('sync', { pollable: false }, patience());
    await queue.store.cancel((await queue.submit('canceled')).id, 'a');
    await queue.submit('expired', { timeoutMs: 1, target: 'model.absent' });
    const worker = await queue.takeLease();
    await worker.lease.leave((await worker.claim(100)).map((job) => succeeded(job)));
    await call;
    const ofJobs = async () =>
      (await queue.keys()).filter(
        (key) => !/^(bull|pace|standing|calling|format|counters|usage|ceiling)/.test(key),
      );
    await expect.poll(() => queue.sweep().then(ofJobs), { timeout: 20_000 }).toEqual([]);
  });
});

it('puts every key under the one hash tag', async () => {
  const keys = await redis.client.keys('*');
  expect(keys.length).toBeGreaterThan(100);
  expect(keys.filter((key) => !/^\{t\d+\}:/.test(key))).toEqual([]);
});
