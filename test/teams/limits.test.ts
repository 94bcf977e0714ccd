// A key's limits and usage in the queue alone, with the test playing gateway and worker.
import fc from 'fast-check';
import { beforeAll, expect, it } from 'vitest';
import { keyLimitsOf } from '../../src/core/keys/limits.ts';
import { dayOf } from '../../src/core/keys/usage.ts';
import { labelsOf, openQueue, patience, succeeded } from '../queue/support.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

/** A period this long does not end during the test. */
const BUDGET = '1000 tokens/36500d';

function openKey(texts, { maxDelayMs = 600_000, prefix } = {}) {
  const queue = openQueue(redis, {}, prefix);
  const limits = keyLimitsOf(texts);
  const allowance = { burst: 1, maxDelayMs, limits };
  return {
    ...queue,
    spend: (label, input, fields, wait) =>
      queue.submit(label, { allowance, estimate: { input, output: 0 }, ...fields }, wait),
    spent: () =>
      queue.store.usage.spent(
        limits.map((limit) => ({ owner: 'a', limit })),
        Date.now(),
      ),
    rows: () =>
      queue.store.usage.rows({ days: [0, 1].map((back) => dayOf(Date.now()) - back), keeps: () => true }),
  };
}

const using = (job, tokens) => ({ ...succeeded(job), report: { tokens } });

it('accepts exactly a budget from two gateways at once, and says when it returns', async () => {
  const first = openKey([BUDGET]);
  const second = openKey([BUDGET], { prefix: first.prefix });
  const outcomes = await Promise.allSettled(range(50).map((n) => [first, second][n % 2].spend(n, 100)));
  const refusals = outcomes.flatMap(({ reason }) => reason ?? []);
  expect(refusals).toHaveLength(40);
  expect(refusals[0]).toMatchObject({ status: 429, details: { bound: 'keys.a.limits' } });
  expect(refusals[0].message).toContain('It returns at 2069-12-07T00:00:00Z');
  expect((await first.spend('free', 0)).state).toBe('queued');
  expect((await first.spend('other', 100, { owner: 'b' })).state).toBe('queued');
});

it('charges what a job used, its estimate if that is unknown, and nothing if it never ran', async () => {
  const key = openKey([BUDGET, '100/36500d', '1000 tokens/min']);
  const jobs = await Promise.all(range(6).map((n) => key.spend(n, 100)));
  const wait = patience();
  const abandoned = key.spend('gone', 100, { pollable: false, target: 'model.other' }, wait);
  await until(async () => String(await key.spent()) === '700,7,700');

  const worker = await key.takeLease();
  await worker.claim(5);
  const failed = {
    id: jobs[3].id,
    state: 'failed',
    report: { code: 'invalid_input', error: '"tokens":9 \ud800' },
  };
  await worker.settleAndClaim(0, [using(jobs[0], 7), using(jobs[1], 250), succeeded(jobs[2]), failed]);
  await Promise.all([4, 5].map((n) => key.store.cancel(jobs[n].id, 'a')));
  wait.hangUp();
  await abandoned;
  await until(async () => String(await key.spent()) === '457,5,457');
  expect((await key.rows()).map(({ measures }) => measures)).toEqual([
    { calls: 5, failed: 1, input_tokens: 257, output_tokens: 0, estimated_tokens: 200 },
  ]);
});

it.each(['1000 tokens/min', '1000 tokens/1.9s'])(
  'under %s, starts waiting jobs once earlier ones use less',
  async (limit) => {
    const key = openKey([limit]);
    const jobs = await Promise.all(range(12).map((n) => key.spend(n, 400)));
    expect(jobs.map(({ startAt, createdAt }) => startAt > createdAt)).toEqual(range(12).map((n) => n >= 2));
    const worker = await key.takeLease();
    const batches = [];
    let claimed = await worker.claim(12);
    while (claimed.length > 0) {
      batches.push(labelsOf(claimed));
      await worker.settleAndClaim(
        0,
        claimed.map((job) => using(job, 10)),
      );
      claimed = await worker.claim(12);
    }
    expect(batches).toEqual(range(6).map((n) => [2 * n, 2 * n + 1]));
    expect((await key.keys()).filter((name) => /^(held|scheduled)/.test(name))).toEqual([]);
  },
);

it('holds waiting jobs for longer once earlier ones use more', async () => {
  const key = openKey(['1000 tokens/min']);
  const [first, second, third] = await Promise.all([500, 500, 500].map((tokens, n) => key.spend(n, tokens)));
  const worker = await key.takeLease();
  await worker.claim(3);
  await worker.settleAndClaim(0, [using(first, 900)]);
  await worker.settleAndClaim(0, [using(second, 0)]);
  await key.sweep();
  expect(await worker.claim(3)).toEqual([]);
  expect((await key.store.cancel(third.id, 'a')).state).toBe('canceled');
  await key.spend('fits', 100);
  expect(labelsOf(await worker.claim(3))).toEqual(['fits']);
});

it('accepts a second window of jobs, and refuses the one that would wait past max_delay', async () => {
  const key = openKey(['5/min'], { maxDelayMs: 60_000 });
  await Promise.all(range(10).map((n) => key.spend(n, 0)));
  await expect(key.spend('late', 0)).rejects.toThrow(`At this key's limit of "5/min" the job would start in`);
});

it('never schedules more than a limit into any window', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 20, maxLength: 40 }),
      async (costs) => {
        const key = openKey(['100 tokens/20ms', '5/50ms']);
        const jobs = [];
        for (const cost of costs) jobs.push({ cost, id: (await key.spend(cost, cost)).id });
        for (const job of jobs) job.at = (await key.store.read(job.id, 'a')).startAt;
        const upTo = (at, windowMs) => jobs.filter((job) => job.at <= at && job.at > at - windowMs);
        for (const { at } of jobs) {
          expect(upTo(at, 20).reduce((sum, { cost }) => sum + cost, 0)).toBeLessThanOrEqual(100);
          expect(upTo(at, 50).length).toBeLessThanOrEqual(5);
        }
      },
    ),
    { seed: 16, numRuns: 6 },
  ));

it('keeps 200 model names a day for a key, and each day for 90', async () => {
  const key = openKey([BUDGET]);
  await Promise.all(
    range(230).map((n) => key.submit(n, { estimate: { input: 1, output: 0, model: `m${n}` } })),
  );
  const worker = await key.takeLease();
  for (let claimed = await worker.claim(64); claimed.length > 0; )
    claimed = (
      await worker.settleAndClaim(
        64,
        claimed.map((job) => using(job, 2)),
      )
    ).jobs;
  const rows = await key.rows();
  expect(rows).toHaveLength(201);
  expect(rows.find(({ model }) => model === '(other)').measures).toMatchObject({
    calls: 30,
    input_tokens: 60,
  });
  const kept = (await key.keys()).filter((name) => name.startsWith('usage'));
  const daysLeft = await Promise.all(kept.map((name) => redis.client.ttl(`{${key.prefix}}:${name}`)));
  expect(daysLeft.map((seconds) => Math.ceil(seconds / 86_400))).toEqual([90, 90]);
});

it('does not let a job that is put off for an hour hold back the next', async () => {
  const key = openKey(['1/min'], { maxDelayMs: 60_000 });
  await key.spend('later', 0, { delayMs: 3_600_000 });
  await key.spend('now', 0);
  expect(labelsOf(await (await key.takeLease()).claim(2))).toEqual(['now']);
});
