// Many large values at once, through a real gateway, worker and Redis, with a small caller beside them.
import { beforeAll, expect, test } from 'vitest';
import { openQueue } from '../queue/support.ts';
import { mocksFor, rawCall } from '../relay/support.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';

const MiB = 2 ** 20;
let redis;
beforeAll(async () => {
  redis = await startRedis(['--appendonly', 'no']);
});

/** Makes small calls one after another until `work` ends, and gives what each gave. */
async function besideSmallCalls(work, call) {
  let isDone = false;
  const done = work.finally(() => {
    isDone = true;
  });
  const small = [];
  while (!isDone && small.length < 100_000) small.push(await call());
  return { large: await done, small };
}

test('40 relay replies of 8 MiB that end together reach their callers, and small calls go on', async () => {
  const held = [];
  const answer = ({ url }, response) => (url === '/large' ? held.push(response) : response.end('ok'));
  const { upstreams } = await mocksFor({ api: { mock: { answer }, limits: ['10000/s'] } });
  const sluice = await startSluice('serve', { redis, config: { upstreams } });
  const replies = Promise.all(range(40).map(() => rawCall(sluice, 'GET', '/relay/api/large')));
  await until(() => held.length === 40);
  const reply = Buffer.alloc(8 * MiB, 'x');
  for (const response of held) response.end(reply);

  const { large, small } = await besideSmallCalls(replies, () => sluice.get('/relay/api/small'));
  expect(large.filter(({ status, body }) => status === 200 && body.equals(reply))).toHaveLength(40);
  expect(new Set(small.map(({ status }) => status))).toEqual(new Set([200]));
  expect(held).toHaveLength(40);
});

test('60 inputs of 25 MiB are each written or refused by a named bound, and small ones go on', async () => {
  const queue = openQueue(redis);
  const payload = Buffer.alloc(25 * MiB, 'x');
  const { large, small } = await besideSmallCalls(
    Promise.allSettled(range(60).map(() => queue.submit('', { payload }))),
    () => queue.submit('small'),
  );
  const refusals = large.flatMap(({ reason }) => reason ?? []);
  expect(refusals.length).toBeLessThan(40);
  for (const refusal of refusals)
    expect(refusal).toMatchObject({ status: 429, message: expect.stringMatching(/512 MiB/) });
  expect(small.length).toBeGreaterThan(10);
});
