// Large inputs and results. test/fleet/large.long.test.ts has them at full size, through real processes.
import { beforeAll, describe, expect, it } from 'vitest';
import { LeaseLoop } from '../../src/queue/leases/lease-loop.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { listening, openQueue, patience, succeeded } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

const large = Buffer.alloc(2_200_000, 'x');

/** The order in which the named promises resolve. */
async function orderOf(entries) {
  const order = [];
  await Promise.all(entries.map(([name, promise]) => promise.then(() => order.push(name))));
  return order;
}

it('a small input is written ahead of large ones, and a middling one does not wait for them all', async () => {
  const queue = openQueue(redis);
  const order = await orderOf([
    ...range(12).map(() => ['large', queue.submit('', { payload: large })]),
    ['middling', queue.submit('', { payload: Buffer.alloc(600_000) })],
    ['small', queue.submit('small')],
  ]);
  expect(order.slice(-6)).toEqual(range(6).map(() => 'large'));
  expect(order.indexOf('middling')).toBeLessThan(order.lastIndexOf('large'));
});

/** Ends a backlog all at once, the small job last. */
class AllAtOnce extends LeaseLoop {
  isEmpty = true;
  isBusy = false;
  constructor(lease, outcomes) {
    super(lease);
    for (const outcome of outcomes) this.settle(outcome);
    this.start();
  }
  rowsWanted = () => 0;
  dueAt = () => Infinity;
  step() {}
  accept() {}
  onDrop() {}
}

it('a small result is stored and read ahead of large ones that end with it', async () => {
  const queue = openQueue(redis);
  await listening(redis, queue);
  const calls = range(13).map((n) => queue.submit(n, { pollable: false }, patience()));
  const worker = await queue.takeLease();
  const jobs = await worker.claim(13);
  const loop = new AllAtOnce(
    worker.lease,
    jobs.map((job, n) => succeeded(job, n < 12 ? large : '1')),
  );
  loop.close();
  expect((await orderOf([...calls.entries()]))[0]).toBe(12);
  const [small, last] = await Promise.all([calls[12], calls[11]]);
  expect(small.finishedAt).toBeLessThan(last.finishedAt);
  for (const { output } of await Promise.all(calls.slice(0, 12))) expect(large.equals(output)).toBe(true);
  await loop.done;
});

it('a small result is read ahead of large ones, which every kind of reading gives whole', async () => {
  const queue = openQueue(redis);
  const idempotency = { key: 'k', fingerprint: 'f' };
  const jobs = await Promise.all(range(9).map((n) => queue.submit(n, n === 0 ? { idempotency } : {})));
  const worker = await queue.takeLease();
  await worker.lease.leave((await worker.claim(9)).map((job, n) => succeeded(job, n < 8 ? large : '1')));

  const order = await orderOf(jobs.map(({ id }, n) => [n, queue.store.read(id, 'a')]));
  expect(order[0]).toBe(8);
  const readings = [
    await queue.store.cancel(jobs[0].id, 'a'),
    await queue.submit(0, { idempotency }),
    (await queue.store.search.page({ owner: 'a' }, { size: 100, detail: 'whole' })).jobs[1],
  ];
  expect(readings.map(({ output }) => output.length)).toEqual(range(3).map(() => large.length));
});

describe.each([
  ['proto-max-bulk-len', [], /its proto-max-bulk-len is 1 MiB/],
  [
    'client-query-buffer-limit',
    ['--rename-command', 'CONFIG', ''],
    /client-query-buffer-limit, or its provider/,
  ],
])('a Redis with a %s of 1 MB', (setting, args, named) => {
  let queue;
  beforeAll(async () => {
    queue = openQueue(await startRedis([`--${setting}`, '1mb', ...args]));
  });

  it('fails a larger result once, by name, and keeps the lease and the other results', async () => {
    const jobs = await Promise.all(range(6).map((n) => queue.submit(n, { payload: Buffer.alloc(260_000) })));
    const worker = await queue.takeLease();
    const outcomes = (await worker.claim(6)).map((job, n) =>
      succeeded(job, n ? Buffer.alloc(260_000) : large),
    );
    expect(await worker.settleAndClaim(0, outcomes)).not.toBeNull();
    const [failed, ...others] = await Promise.all(jobs.map(({ id }) => queue.store.read(id, 'a')));
    expect(failed).toMatchObject({ attempts: 0, report: { code: 'result_too_large' } });
    expect(failed.report.error).toMatch(named);
    expect(others.map(({ state }) => state)).toEqual(range(5).map(() => 'succeeded'));
  });

  it('refuses a larger input, and none of the calls beside it', async () => {
    const [refused, ...others] = await Promise.allSettled([
      queue.submit('', { payload: large }),
      queue.submit('', { payload: Buffer.alloc(600_000) }),
      queue.submit('small'),
    ]);
    expect(refused.reason).toMatchObject({ status: 413, message: expect.stringMatching(named) });
    expect(others.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled']);
  });
});

it('a broken connection is not taken for such a limit', async () => {
  const proxy = await startRedisProxy(redis);
  const queue = openQueue(proxy);
  await queue.submit('', { payload: large });
  const submitted = queue
    .submit('', { payload: Buffer.concat([Buffer.from('marked'), large]) })
    .catch((error) => error);
  await proxy.dropReplyTo('marked');
  proxy.cut();
  expect((await submitted).code).toBe('redis_unavailable');
  const queued = await until(() => queue.store.overview().catch(() => null));
  // The connection broke while the input was being staged, so its job was never admitted.
  expect(queued.backlogs).toMatchObject([{ queued: 1 }]);
});
