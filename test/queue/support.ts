// The queue alone, on a real Redis, with the test playing gateway and worker.
import { configSchema } from '../../src/core/config/config.ts';
import { RedisJobStore } from '../../src/queue/job-store.ts';
import { sweep } from '../../src/queue/jobs/sweep.ts';
import { LeaseClient } from '../../src/queue/leases/lease-client.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import { subscribedChannel } from '../../src/queue/results/result-channel.ts';
import { silentLog } from '../support/hub.ts';
import { onCleanUp, until } from '../support/processes.ts';

export const target = 'model.m';
let queues = 0;

/** Give another queue's `prefix` to play a second process on it. */
export function openQueue(redis, settings = {}, prefix = `t${queues++}`) {
  const config = configSchema.parse({ redis: { prefix }, queue: settings });
  const link = connectRedis({ ...config.redis, url: redis.url }, silentLog);
  const store = new RedisJobStore(link, config.queue, subscribedChannel(link));
  onCleanUp(() => link.close());

  const jobOf = (label, fields) => ({
    target,
    owner: 'a',
    allowance: { burst: 1, maxDelayMs: 0 },
    priority: 'low',
    pollable: true,
    spec: { format: 'json' },
    payload: Buffer.from(JSON.stringify(label)),
    rows: 1,
    ...fields,
  });

  return {
    prefix,
    store,
    link,
    sweep: (revoke) => sweep(link, revoke),
    keys: async () => (await redis.client.keys(`{${prefix}}:*`)).map((key) => key.slice(prefix.length + 3)),
    submit: async (label, fields, wait) => (await store.submit(jobOf(label, fields), wait)).job,
    /** With `offered`, it does not wait for a backlog to call for a lease. */
    async takeLease(worker = `w${queues++}`, { offered = false, of = target } = {}) {
      if (offered) await link.connection.call(() => link.bull.addLease(of));
      const leases = new LeaseClient(link, worker, () => {});
      const lease = await until(
        async () => (await leases.pollDemand({ [of]: 'resident' })) && leases.take(of),
      );
      const settleAndClaim = (want, outcomes = []) =>
        lease.settleAndClaim({ outcomes, want, busyMs: 10, busy: true });
      return { lease, settleAndClaim, claim: async (want) => (await settleAndClaim(want)).jobs };
    },
  };
}

/** Resolves once a message to the queue's gateway would reach it. */
export const listening = (redis, { link }) =>
  until(async () => (await redis.client.pubsub('CHANNELS', `${link.keys.base}gateway:*`)).length > 0);

/** How many times Redis ran each command during `work`, inside scripts too. */
export async function commandsDuring(redis, work) {
  await redis.client.config('RESETSTAT');
  await work();
  const stats = [...(await redis.client.info('commandstats')).matchAll(/cmdstat_(\w+):calls=(\d+)/g)];
  return Object.fromEntries(stats.map(([, name, calls]) => [name, Number(calls)]));
}

export const labelsOf = (jobs) => jobs.map(({ payload }) => JSON.parse(String(payload)));
export const succeeded = ({ id }, output = '1') => ({
  id,
  state: 'succeeded',
  report: {},
  output: Buffer.from(output),
});

/** A wait that the test can hang up. */
export function patience() {
  const wait = { timeoutMs: 60_000, onHangUp: (stop) => Object.assign(wait, { hangUp: stop }) };
  return wait;
}
