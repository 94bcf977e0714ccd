// The indexes, against a plain filter over the same jobs; and what is kept of failures.
import fc from 'fast-check';
import { beforeAll, expect, it } from 'vitest';
import { encodeMessage } from '../../src/core/relay/message.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { commandsDuring, listening, openQueue, patience, succeeded, target } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

const failed = ({ id }) => ({ id, state: 'failed', report: { code: 'handler_failed', error: 'No.' } });
const answered = (job, status) =>
  succeeded(job, encodeMessage({ status, headers: [], body: Buffer.from('') }));
const idsOf = (jobs) => jobs.map(({ id }) => id);

async function allPages({ store }, filter, options = {}) {
  const found = [];
  for (let rest = {}; rest; ) {
    const page = await store.search.page({ ...filter, ...rest }, { size: 7, detail: 'records', ...options });
    found.push(...page.jobs);
    rest = page.rest;
  }
  return found;
}

it('gives, for any filter, the jobs and the count that looking at each job would', async () => {
  const queue = openQueue(redis);
  const anyOf = fc.constantFrom;
  const plan = fc.record({
    owner: anyOf('a', 'b', 'c'),
    target: anyOf('model.m', 'model.m@1', 'model.n', 'upstream.m'),
    requestId: anyOf(undefined, undefined, 'r1', 'r2'),
    state: anyOf('queued', 'running', 'succeeded', 'failed', 'canceled'),
    status: anyOf(200, 404, 500, 503),
  });
  const jobs = await Promise.all(
    fc.sample(plan, { seed: 1, numRuns: 160 }).map(async (job) => {
      const { owner, target, requestId } = job;
      const { id } = await queue.submit(0, { owner, target, spec: { format: 'json', requestId } });
      return { ...job, id, status: target === 'upstream.m' && job.state === 'succeeded' ? job.status : 0 };
    }),
  );
  for (const job of jobs) if (job.state === 'canceled') await queue.store.cancel(job.id, null);
  for (const of of new Set(jobs.map(({ target }) => target))) {
    const worker = await queue.takeLease(undefined, { of });
    await worker.claim(1000);
    const ends = {
      queued: ({ id }) => ({ id, state: 'queued' }),
      failed,
      succeeded: (job) => answered(job, job.status),
    };
    await worker.settleAndClaim(
      0,
      jobs.flatMap((job) => (job.target === of && ends[job.state]?.(job)) || []),
    );
  }

  const filters = fc.record(
    {
      owner: anyOf('a', 'b', 'nobody'),
      target: anyOf('model.m', 'model.n', 'upstream.m'),
      states: anyOf(['queued'], ['running'], ['succeeded'], ['failed'], ['canceled'], ['queued', 'running']),
      requestId: anyOf('r1', jobs[5].id),
      replyStatus: anyOf('200', '503', '5xx'),
      only: anyOf('error'),
    },
    { requiredKeys: [] },
  );
  const tests = {
    owner: (job, owner) => job.owner === owner,
    target: (job, target) => job.target.split('@')[0] === target,
    states: (job, states) => states.includes(job.state),
    requestId: (job, id) => job.requestId === id || job.id === id,
    replyStatus: (job, status) => String(job.status).startsWith(status.replace('xx', '')),
    only: (job) => job.state === 'failed' || job.status >= 400,
  };
  // Most filters of every field match nothing, so each sample keeps up to three.
  const few = fc.tuple(filters, fc.subarray(Object.keys(tests), { maxLength: 3 }));
  const holds = async ([whole, names], oldestFirst) => {
    const terms = Object.entries(whole).filter(([name]) => names.includes(name));
    const expected = idsOf(jobs.filter((job) => terms.every(([name, value]) => tests[name](job, value))));
    const filter = Object.fromEntries(terms);
    expect(idsOf(await allPages(queue, filter, { oldestFirst }))).toEqual(
      oldestFirst ? expected : expected.reverse(),
    );
    expect([undefined, expected.length]).toContain(await queue.store.search.count(filter));
  };
  await fc.assert(fc.asyncProperty(few, fc.boolean(), holds), { seed: 1, numRuns: 60 });
});

it("finds a key's few jobs of one model in as many commands, however many others there are", async () => {
  const commands = [];
  for (const others of [100, 1500]) {
    const queue = openQueue(redis);
    await queue.submit('rare', { owner: 'b' });
    await Promise.all(
      range(others).map((n) => queue.submit(n, n % 2 ? { owner: 'b', target: 'model.n' } : {})),
    );
    const search = async () => expect(await allPages(queue, { owner: 'b', target })).toHaveLength(1);
    await search();
    commands.push(await commandsDuring(redis, search));
  }
  expect(commands[1]).toEqual(commands[0]);
});

it('leaves nothing of a failed job once its time is up', async () => {
  const queue = openQueue(redis, { keep_results: '1ms' });
  await listening(redis, queue);
  const fields = { spec: { format: 'raw', requestId: 'r' } };
  await queue.submit('stored', fields);
  const worker = await queue.takeLease();
  const plain = queue.submit('plain', { ...fields, pollable: false }, patience());
  await until(async () => (await queue.store.overview()).backlogs[0].queued === 2);
  await worker.settleAndClaim(0, (await worker.claim(2)).map(failed));
  await plain;
  const traces = async () => (await queue.keys()).filter((key) => /^(job|in|fail|bytes|due|coll)/.test(key));
  expect(await traces()).toEqual(expect.arrayContaining(['index:requestId:r', 'index:error', 'inputs:a']));
  await queue.store.close();
  await until(async () => (await queue.sweep()) ?? (await traces()).length === 0);
});

it("keeps each key's latest thousand failed plain calls", async () => {
  const queue = openQueue(redis);
  await listening(redis, queue);
  const worker = await queue.takeLease(undefined, { offered: true });
  async function fail(owner, count) {
    const calls = range(count).map((n) => queue.submit(n, { owner, pollable: false }, patience()));
    await until(async () => (await queue.store.overview()).backlogs[0]?.queued === count);
    await worker.settleAndClaim(0, (await worker.claim(count)).map(failed));
    return Promise.all(calls);
  }
  const [[quiet], [oldest]] = [await fail('quiet', 1), await fail('noisy', 1), await fail('noisy', 1000)];
  await queue.store.close();
  expect(await queue.store.search.count({ owner: 'noisy' })).toBe(1000);
  await expect(queue.store.read(oldest.id, null)).rejects.toThrow('There is no prediction');
  expect(String((await queue.store.readInput(quiet.id, 'quiet')).payload)).toBe('0');
});

it("gives a failed job's input up for a new job, a retried one's first", async () => {
  const queue = openQueue(redis, { max_bytes: '350KB' });
  const large = { payload: Buffer.alloc(100_000), spec: { format: 'raw' } };
  const jobs = await Promise.all(range(3).map(() => queue.submit(0, large)));
  const worker = await queue.takeLease();
  await worker.settleAndClaim(0, (await worker.claim(3)).map(failed));
  const kept = () =>
    Promise.all(jobs.map(async ({ id }) => Boolean((await queue.store.readInput(id, 'a')).payload)));
  expect(await kept()).toEqual([true, true, true]);

  const retries = { id: jobs[1].id, onlyOnce: true };
  await queue.submit(0, { ...large, retries });
  expect(await kept()).toEqual([true, false, true]);
  await expect(queue.submit(0, { ...large, retries })).rejects.toThrow('retried already');
  await Promise.all(range(2).map(() => queue.submit(0, large)));
  expect(await kept()).toEqual([false, false, false]);
  expect(await queue.store.search.count({ states: ['failed'] })).toBe(3);
});
