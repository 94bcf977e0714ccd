// No caller, slice or model takes what another needs.
import { beforeAll, describe, expect, it } from 'vitest';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { labelsOf, openQueue, patience, succeeded } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

const accepted = async (submissions) =>
  (await Promise.allSettled(submissions)).filter(({ status }) => status === 'fulfilled').length;

it('serves a patient caller although others keep hanging up', async () => {
  const queue = openQueue(redis);
  const call = (label, wait = patience()) => queue.submit(label, { pollable: false, priority: 'high' }, wait);
  const backlog = async () => (await queue.store.overview()).backlogs[0];
  call('patient');
  const worker = await queue.takeLease();
  await until(async () => (await backlog()).oldestMs > 1500);

  call('older');
  call('newer');
  const hasty = patience();
  const gone = call('hasty', hasty);
  hasty.hangUp();
  await gone;
  await until(async () => (await queue.store.overview()).counters['abandoned|model.m']);
  expect(labelsOf(await worker.claim(1))).toEqual(['patient']);
  await queue.store.close();
});

describe('busy slices', () => {
  async function twoBusySlices() {
    const queue = openQueue(redis);
    const workers = [];
    for (const _ of range(2)) workers.push(await queue.takeLease(undefined, { offered: true }));
    for (const worker of workers) await worker.claim(0);
    return { queue, workers };
  }

  it('each get an equal part of what is waiting', async () => {
    const { queue, workers } = await twoBusySlices();
    await Promise.all(range(20).map(() => queue.submit('j')));
    expect(await workers[0].claim(64)).toHaveLength(10);
    expect(await workers[0].settleAndClaim(64)).toMatchObject({
      jobs: [],
      parked: false,
      claimAgainMs: expect.any(Number),
    });
    expect(await workers[1].claim(64)).toHaveLength(10);
  });

  it('are not shut out by one large job', async () => {
    const { queue, workers } = await twoBusySlices();
    await queue.submit('large', { rows: 2000 });
    await workers[0].claim(64);
    await queue.submit('small');
    expect(labelsOf(await workers[0].claim(1))).toEqual(['small']);
  });
});

describe('room for results', () => {
  it.each([
    ['first', 0],
    ['after small ones', 3],
  ])('is not poisoned by a result of 30 MiB that comes %s', async (_, before) => {
    const queue = openQueue(redis);
    const worker = await queue.takeLease(undefined, { offered: true });
    for (const size of [...range(before).map(() => 2), 30 * 2 ** 20]) {
      await queue.submit('j');
      await worker.settleAndClaim(0, [succeeded((await worker.claim(1))[0], Buffer.alloc(size))]);
    }
    expect(await accepted(range(2000).map(() => queue.submit('')))).toBe(2000);
  });

  it('is reserved once large results are the rule', async () => {
    const queue = openQueue(redis, { max_bytes: '10MB' });
    const worker = await queue.takeLease(undefined, { offered: true });
    for (const _ of range(2)) {
      await queue.submit('j');
      await worker.settleAndClaim(0, [succeeded((await worker.claim(1))[0], Buffer.alloc(1e6))]);
    }
    expect(await accepted(range(20).map(() => queue.submit('')))).toBe(7);
  });
});

describe('a model whose last worker has gone', () => {
  it('has no estimated wait', async () => {
    const queue = openQueue(redis);
    await queue.submit('measured');
    const worker = await queue.takeLease('last');
    await worker.settleAndClaim(0, [succeeded((await worker.claim(1))[0])]);
    const { id, estimatedWaitMs } = await queue.submit('waiting');
    expect(estimatedWaitMs).toBe(10);
    await queue.sweep('last');
    expect(await queue.store.read(id, 'a')).toMatchObject({ position: 0, estimatedWaitMs: undefined });
  });

  it.each(['before', 'after'])(
    'leaves room for a live one, though it filled the queue %s that',
    async (when) => {
      const queue = openQueue(redis, { max_bytes: '1MB' });
      await redis.client.hset(`${queue.link.keys.base}models`, 'm', '{}', 'live', '{}');
      await queue.takeLease(undefined, { offered: true, of: 'model.live' });
      if (when === 'before') await queue.takeLease('last', { offered: true });
      expect(await accepted(range(300).map(() => queue.submit('j')))).toBe(175);
      await queue.sweep('last');

      await expect(queue.submit('j')).rejects.toThrow(/last tenth is kept for other models/);
      expect(await accepted(range(8).map(() => queue.submit('j', { target: 'model.live' })))).toBe(8);
    },
  );
});
