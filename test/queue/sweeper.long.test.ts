import { expect, it, vi } from 'vitest';
import { keepSweeping } from '../../src/queue/jobs/sweep.ts';
import { onCleanUp, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { openQueue } from './support.ts';

it('one process sweeps, and another takes over when it stops', async () => {
  const redis = await startRedis();
  const first = openQueue(redis);
  const second = openQueue(redis, {}, first.prefix);
  const sweeper = () => redis.client.get(first.link.keys.sweeper);
  const stopFirst = keepSweeping(first.link);
  onCleanUp(stopFirst);
  const elected = await until(sweeper);

  const run = vi.spyOn(second.link, 'run');
  const looked = vi.spyOn(second.link.connection, 'call');
  onCleanUp(keepSweeping(second.link));
  await until(() => looked.mock.settledResults.some(({ value }) => value === elected));
  stopFirst();
  expect(run).not.toHaveBeenCalled();
  await until(async () => ![null, elected].includes(await sweeper()));
});
