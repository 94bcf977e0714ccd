// Retries in a full queue, with the test playing gateway and worker.
import { beforeAll, expect, it } from 'vitest';
import { range } from '../support/loops.ts';
import { startRedis } from '../support/redis.ts';
import { openQueue } from './support.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});

it.for([
  ['inputs', 20_000, false],
  ['records that have been read', 10_000, true],
])('takes no room from the %s of failures that are not yet retried', async ([, bytes, isRead]) => {
  const queue = openQueue(redis);
  const allowance = { burst: 1, maxDelayMs: 0, maxBytes: 10 * (bytes + (isRead ? 5200 : 1400)) };
  const submit = (fields) => queue.submit('x'.repeat(bytes), { allowance, ...fields });
  const ids = (await Promise.all(range(10).map(() => submit()))).map(({ id }) => id);
  const worker = await queue.takeLease();
  await worker.claim(10);
  const report = { code: 'model_error', error: 'no' };
  await worker.settleAndClaim(
    0,
    ids.map((id) => ({ id, state: 'failed', report })),
  );
  if (isRead) for (const id of ids) await queue.store.read(id, 'a');

  const refused = [];
  for (const id of ids) await submit({ retries: { id, onlyOnce: true } }).catch(() => refused.push(id));
  expect(refused.length).toBeGreaterThan(0);
  expect(refused.length).toBeLessThan(8);
  for (const id of refused) expect((await queue.store.readInput(id, 'a')).payload).toHaveLength(bytes + 2);
  const charged = await redis.client.hget(`{${queue.prefix}}:bytes`, 'a');
  expect(Number(charged)).toBeLessThanOrEqual(allowance.maxBytes);
});
