import { afterEach, expect, test } from 'vitest';
import { cleanUp, signal, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import {
  creation,
  isReady,
  plainCall,
  slicesLoaded,
  startFleet,
  startHost,
  startLoad,
  unreconciled,
} from './support.ts';
import {
  preferRedisToValkey,
  promptSync,
  startCluster,
  startReplicaOf,
  startSentinels,
} from './topologies.ts';

const at = (durability, config) => ({ redis: { durability }, ...config });

afterEach(cleanUp);

/** Half of the callers wait, so that results as well as jobs have been promised when the primary dies. */
async function expectNoLoss(redis, failOver) {
  const fleet = await startFleet({ redis, config: at('replicated') });
  const accepted = new Map();
  const loads = [{}, { prefer: 'wait' }].map((headers) =>
    startLoad(8, creation(fleet.gateway, accepted, headers)),
  );
  await Promise.all(loads.map((load) => load.progress(100)));
  await failOver();
  await Promise.all(loads.map((load) => load.progress(100)));
  const failures = (await Promise.all(loads.map((load) => load.stop()))).flatMap((load) => load.failures);
  expect(new Set(failures)).toEqual(new Set(['redis_unavailable']));
  expect(await unreconciled(fleet.gateway, accepted)).toEqual([]);
}

test('a Sentinel failover loses nothing, though the replicas had been cut off', async () => {
  const sentinels = await startSentinels();
  const { primary } = sentinels;
  await expectNoLoss(sentinels, async () => {
    // At the default level, whatever the primary takes from here on is acknowledged and then lost.
    await primary.client.call('ACL', 'SETUSER', 'default', '-psync', '-sync');
    await primary.client.call('CLIENT', 'KILL', 'TYPE', 'replica');
    const written = async () => Number(/master_repl_offset:(\d+)/.exec(await primary.client.info())[1]);
    const cutAt = await written();
    await until(async () => (await written()) > cutAt + 2000);
    await primary.process.killAll();
  });
});

test('a Cluster failover loses nothing', async () => {
  const cluster = await startCluster();
  await cluster.addReplica();
  await cluster.addReplica();
  await expectNoLoss(cluster, () => cluster.owner.process.killAll());
});

test('with no replica, nothing more is stored and nobody is told of a result', async () => {
  const redis = await startRedis(promptSync);
  const replica = await startReplicaOf(redis);
  const model = observedModel();
  // This worker waits for no replica, so it settles the job and sends the message.
  const [gateway] = await Promise.all([
    startSluice('gateway', { redis, config: at('replicated') }),
    startHost(redis, { graphs: {}, config: { models: { m: model.settings } } }),
  ]);
  await slicesLoaded(gateway, 1);
  const count = async (what) => Number(await redis.client.hget('{sluice}:counters', `${what}|model.m`));
  const gate = model.gate();
  let told;
  const reply = gateway.create('m', gate.input, { prefer: 'wait' }).then(({ body }) => {
    told = body;
  });
  await gate.reached();

  signal(replica.process.pid, 'SIGSTOP');
  gate.open();
  await until(() => count('succeeded'));
  const { body } = await gateway.get('/readyz');
  expect(body.detail).toContain('redis.durability is "replicated", but no replica confirmed');
  expect((await gateway.create('m', { n: 1 })).status).toBe(503);
  expect([await count('accepted'), await count('succeeded'), told]).toEqual([1, 1, undefined]);

  signal(replica.process.pid, 'SIGCONT');
  await reply;
  expect(told.status).toBe('succeeded');
});

test.each([
  ['whichever server is at hand', () => {}],
  ["the system's Redis, which may predate WAITAOF", preferRedisToValkey],
])('fsync serves where the file is synced, and is refused elsewhere, on %s', async (_, choose) => {
  await choose();
  const redis = await startRedis(['--appendfsync', 'always']);
  const { gateway } = await startFleet({ redis, config: at('fsync') });
  expect(await plainCall(gateway)(1)).toBeNull();
  for (const [name, lax, strict] of [
    ['appendfsync', 'no', 'always'],
    ['appendonly', 'no', 'yes'],
  ]) {
    await redis.client.config('SET', name, lax);
    const { status, body } = await gateway.create('next', { x: [1] });
    expect([status, body.detail]).toEqual([503, expect.stringMatching(/"fsync", but .*appendfsync always/)]);
    await redis.client.config('SET', name, strict);
    await until(() => isReady(gateway));
  }
});
