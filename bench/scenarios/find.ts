// Redis's own time for a filtered page and its total, among 30,000 jobs and among 300,000; and for a bulk cancel's steps.

import { register } from 'node:module';
import { range } from '../../test/support/loops.ts';
import { startRedis } from '../../test/support/redis.ts';
import { percentile } from '../load.ts';
import { report } from '../report.ts';

register('../lua-loader.mjs', import.meta.url);
const { openQueue, succeeded } = await import('../../test/queue/support.ts');

const SIZES = [30_000, 300_000];
const [KEYS, FAILURES, GROUP] = [20, 40, 1000];
const [ROUNDS, CALLS] = [9, 10];
const failed = ({ id }) => ({ id, state: 'failed', report: { code: 'handler_failed', error: 'No.' } });

/** Half are one model's backlog. The rest have run on another, and a few of them, evenly spread, have failed. */
async function fill(redis, size) {
  const queue = openQueue(redis, { max_bytes: '4GiB' });
  const isRare = (n) => n % (size / FAILURES) === 0;
  const fieldsOf = (n) => ({
    // Each key uses one model, but for one key's rare jobs.
    owner: `key${isRare(n) ? 1 : n % KEYS}`,
    target: n % 2 ? 'model.waiting' : 'model.m',
    spec: { format: 'json', requestId: `request-${n}` },
  });
  let worker, middleUs;
  for (let from = 0; from < size; from += GROUP) {
    const jobs = await Promise.all(range(GROUP).map((n) => queue.submit(from + n, fieldsOf(from + n))));
    if (from === size / 2) middleUs = jobs[0].createdAt * 1000;
    worker ??= await queue.takeLease();
    const ends = (await worker.claim(GROUP)).map((job) =>
      isRare(Number(job.payload)) ? failed(job) : succeeded(job),
    );
    await worker.settleAndClaim(0, ends);
  }
  return { search: queue.store.search, middleUs };
}

const pages = {
  'No filter': [() => ({}), 100],
  'A page from the middle': [({ middleUs }) => ({ beforeUs: middleUs }), 100],
  'The failures': [() => ({ states: ['failed'] }), FAILURES],
  "One model's errors": [() => ({ target: 'model.m', only: 'error' }), FAILURES],
  "One key's backlog": [() => ({ owner: 'key3', states: ['queued'] }), 100],
  "A busy key's few jobs of a busy model": [() => ({ owner: 'key1', target: 'model.m' }), FAILURES],
  'One request id': [() => ({ requestId: 'request-7' }), 1],
};

async function msInRedis(redis, work) {
  await redis.client.config('RESETSTAT');
  await work();
  const [, calls, us] = /cmdstat_evalsha:calls=(\d+),usec=(\d+)/.exec(
    await redis.client.info('commandstats'),
  );
  return { ms: us / 1000, scripts: Number(calls) };
}

async function msForPage(redis, side, [filterOf, expected]) {
  const { ms } = await msInRedis(redis, async () => {
    for (const _ of range(CALLS)) {
      const { jobs } = await side.search.page(filterOf(side), { size: 100, detail: 'summaries' });
      if (jobs.length !== expected) throw new Error(`A page had ${jobs.length} jobs, and not ${expected}.`);
      await side.search.count(filterOf(side));
    }
  });
  return ms / CALLS;
}

export default async function run() {
  const redis = await startRedis();
  const sides = [await fill(redis, SIZES[0]), await fill(redis, SIZES[1])];
  const [few, many] = SIZES.map((size) => size.toLocaleString('en'));
  const rows = [];
  for (const [name, page] of Object.entries(pages)) {
    const times = [[], []];
    // In turns, so that a noisy spell falls on both.
    for (const _ of range(ROUNDS)) {
      for (const [index, side] of sides.entries()) times[index].push(await msForPage(redis, side, page));
    }
    const [small, large] = times.map((each) => percentile(each, 0.5));
    rows.push(
      [`${name}, ms among ${few}`, small],
      [`The same among ${many}`, large, 'within 2 ×', large <= 2 * small],
    );
  }

  const { ms, scripts } = await msInRedis(redis, async () => {
    for (let rest = {}; rest; ) ({ rest } = await sides[1].search.cancel({ owner: 'key3', ...rest }));
  });
  return report([
    ...rows,
    [`Cancelling one key's backlog: ms for each of its ${scripts} steps`, ms / scripts],
  ]);
}
