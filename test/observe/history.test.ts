// The history and the death reports that Redis keeps, with the test playing gateway, worker and supervisor.
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { historyRanges } from '../../src/core/history.ts';
import { Histogram, latencyMs } from '../../src/core/metrics/histogram.ts';
import { historyPoints, latencyAt } from '../../src/core/metrics/history.ts';
import { describeFailures, latelyOf } from '../../src/core/metrics/lately.ts';
import { DeathLog } from '../../src/queue/history/deaths.ts';
import { recordHistory } from '../../src/queue/history/history.ts';
import { explainDeath } from '../../workers/process/death.ts';
import { openQueue, succeeded, target } from '../queue/support.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

const sum = (points, field) => points.reduce((total, point) => total + point[field], 0);

describe('history', () => {
  /** Two readings in one millisecond are one. */
  async function record({ link }) {
    const last = Number(await redis.client.hget(`${link.keys.base}history:totals`, 'at'));
    await until(() => Date.now() > last);
    await recordHistory(link);
  }
  const pointsOf = async ({ store }, range, subject = '*') =>
    historyPoints(...(await store.history.steps(range, ['*', subject])));

  test('every range counts each job once, however many processes record it', async () => {
    const queue = openQueue(redis);
    await queue.submit('before anything watched', { target: 'model.other' });
    await record(queue);
    for (let n = 0; n < 6; n++) await queue.submit(n);
    await queue.submit('pinned', { target: `${target}@abc` });
    await Promise.all([queue, openQueue(redis, {}, queue.prefix)].map(record));

    const { claim, settleAndClaim } = await queue.takeLease();
    const [bad, ...good] = await claim(6);
    await settleAndClaim(0, [
      { id: bad.id, state: 'failed', report: {} },
      ...good.map((job) => succeeded(job)),
    ]);
    await redis.client.hset(
      queue.link.keys.counters,
      `latency_ms:20|${target}`,
      5,
      `latency_ms:sum|${target}`,
      90,
    );
    await record(queue);
    await record(queue);

    for (const range of Object.keys(historyRanges)) {
      for (const [subject, backlog] of [
        ['*', 8],
        [target, 7],
      ]) {
        const points = await pointsOf(queue, range, subject);
        expect(['accepted', 'finished', 'failed'].map((field) => sum(points, field))).toEqual([7, 6, 1]);
        expect(Math.max(...points.map((point) => point.backlog))).toBe(backlog);
        expect(points.map((point) => point.median_time)).toContain(0.0175);
      }
      expect(sum(await pointsOf(queue, range, 'model.other'), 'accepted')).toBe(0);
    }
  });

  test('it is bounded, lapses, and leaves a gap where nothing watched', async () => {
    const queue = openQueue(redis);
    const key = (name) => `${queue.link.keys.base}history:${name}`;
    await record(queue);
    await redis.client.rpush(key('24h:*'), ...Array(500).fill('{"at":1,"ms":1}'));
    await record(queue);
    expect(await redis.client.llen(key('24h:*'))).toBe(288);
    expect(await redis.client.pttl(key('24h:*'))).toBeGreaterThan(23 * 3600_000);
    expect(await pointsOf(queue, '24h')).toHaveLength(1);

    await queue.submit('unseen');
    await redis.client.hset(key('totals'), 'at', Date.now() - 3600_000);
    await record(queue);
    await record(queue);
    const points = await pointsOf(queue, '24h');
    expect(sum(points, 'accepted')).toBe(0);
    expect(sum(points, 'seconds')).toBeLessThan(600);
  });

  test('a percentile lies in the bucket of the true one', () => {
    const times = fc.array(fc.double({ min: 0.01, max: 3e6, noNaN: true }), { minLength: 1 });
    const property = fc.property(times, fc.constantFrom(0.5, 0.95), (all, share) => {
      const [histogram, counts] = [new Histogram(latencyMs), {}];
      for (const ms of all) histogram.observe(ms);
      histogram.flush(target, (name, count) => {
        if (!name.includes('sum')) counts[/:(.*)\|/.exec(name)[1]] = count;
      });
      const exact = all.sort((a, b) => a - b)[Math.ceil(share * all.length) - 1];
      const bucket = latencyMs.bounds.findIndex((bound) => exact <= bound);
      expect(latencyAt(share, counts)).toBeLessThanOrEqual(latencyMs.bounds[bucket] / 1000);
      expect(latencyAt(share, counts)).toBeGreaterThanOrEqual((latencyMs.bounds[bucket - 1] ?? 0) / 1000);
    });
    fc.assert(property, { seed: 1 });
  });

  test.each([
    [[{ succeeded: 3 }], null],
    [[{ failed: 12 }, {}, { failed: 8 }], 'Its last 20 jobs all failed.'],
    [[{ succeeded: 9000 }, { failed: 5 }], 'Its last 5 jobs all failed.'],
    [[{ failed: 4 }, { succeeded: 2000 }], '4 of 2,004 jobs failed in the last 5 minutes.'],
  ])('%j is described as %s', (steps, words) => expect(describeFailures(latelyOf(steps))).toBe(words));
});

describe('death reports', () => {
  const death = (fields) =>
    explainDeath({
      ...{ at: Date.now(), process: 'engine', model: 'm', phase: 'loading' },
      ...{ exitCode: null, signal: 'SIGKILL', stderr: [], ...fields },
    });

  test('those that are alike are one report, across slices and hosts', async () => {
    const { link, store } = openQueue(redis);
    const at = Date.now();
    for (const host of [0, 1]) {
      const log = new DeathLog(link);
      for (const n of [1, 2, 3])
        log.add(death({ at: at + 10 * host + n, slice: `${host}/${n}`, peakMemoryBytes: 1500 ** n }));
      log.add(death({ at: at + 20, model: `m${host}` }));
      await log.flush();
    }
    const deaths = await store.history.deaths();
    expect(deaths.map(({ count }) => count)).toEqual([1, 1, 6]);
    expect(deaths[2]).toMatchObject({ firstAt: at + 1, at: at + 13, slice: '1/3', stderr: [] });
    expect((await store.overview()).counters['deaths|engine|m']).toBe(6);
  });

  test('a write whose reply was lost is not counted twice', async () => {
    const { link, store } = openQueue(redis);
    const losing = { run: (...call) => link.run(...call).then(() => Promise.reject(new Error('lost'))) };
    const log = new DeathLog(losing);
    log.add(death());
    await expect(log.flush()).rejects.toThrow('lost');
    log.add(death());
    await Object.assign(log, { link }).flush();
    expect(await store.history.deaths()).toMatchObject([{ count: 2 }]);
  });

  test('only the latest kinds are kept', async () => {
    const { link, store } = openQueue(redis);
    const log = new DeathLog(link);
    for (let exitCode = 1; exitCode <= 40; exitCode++) {
      log.add(death({ signal: null, exitCode }));
      await log.flush();
    }
    expect(await store.history.deaths()).toHaveLength(30);
  });
});
