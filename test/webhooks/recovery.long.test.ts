import { setTimeout as delay } from 'node:timers/promises';
import { afterEach, expect, test } from 'vitest';
import { identity } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { cleanUp, cpuMsOf, signal, until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { deliveryEnded, deliveryOnce, submit, submitMany, verify } from './support.ts';

const SECRET = webhookSecret();

afterEach(cleanUp);

/** A gateway and a worker host, apart, so that either can be killed. */
async function startHalves({ webhooks, queue = {} } = {}) {
  const redis = await startRedis();
  const config = (own) => ({
    slices: { count: 1 },
    queue,
    webhooks: { allow: ['127.0.0.1'], secrets: [SECRET], retry_delay: '100ms', ...webhooks, ...own },
  });
  const startWorker = (own) =>
    startSluice('worker', { redis, config: config(own), graphs: { echo: identity() } });
  const [gateway, worker] = await Promise.all([
    startSluice('gateway', { redis, config: config() }),
    startWorker(),
  ]);
  await until(async () => (await gateway.get('/readyz')).status === 200);
  const sender = () => until(() => worker.pidsOf('webhooks.js')[0]);
  const counted = async (outcome) =>
    Number(await redis.client.hget('{sluice}:counters', `deliveries|${outcome}`));
  return { redis, gateway, worker, startWorker, sender, counted };
}

test('a delivery survives kill -9 of the host and of Redis between result and send', async () => {
  const { redis, gateway, worker, startWorker, sender } = await startHalves();
  const receiver = await startReceiver();
  await deliveryEnded(gateway, await submit(gateway, (await startReceiver()).url));
  signal(await sender(), 'SIGSTOP');
  const id = await submit(gateway, receiver.url);
  expect((await gateway.finished(id)).status).toBe('succeeded');
  await worker.killAll();
  await redis.restart();
  expect(receiver.connections).toBe(0);

  await startWorker();
  expect(verify(SECRET, await receiver.received(id))).toMatchObject({ id, output: { y: [1] } });
});

test('a new host finds a delivery that waits for its retry, or that a dead sender held', async () => {
  const { gateway, worker, startWorker } = await startHalves({ webhooks: { retry_delay: '2s' } });
  const receiver = await startReceiver(({ attempt }) => [500, undefined, 204][attempt - 1]);
  const id = await submit(gateway, receiver.url);
  await deliveryOnce(gateway, id, ({ attempts }) => attempts === 1);
  await worker.stop();
  const second = await startWorker();
  await receiver.received(id, 2);
  await second.killAll();
  await startWorker();
  expect((await deliveryEnded(gateway, id)).status).toBe('delivered');
});

test('a delivery survives three senders killed in mid-attempt, and then Redis', async () => {
  const { redis, gateway, sender } = await startHalves({ webhooks: { concurrency: 1, timeout: '5min' } });
  const held = [];
  const receiver = await startReceiver((_, response) => void held.push(response));
  const id = await submit(gateway, receiver.url);
  await receiver.received(id);
  const inLine = await submit(gateway, receiver.url);
  for (const attempt of [2, 3, 4]) {
    signal(await sender(), 'SIGKILL');
    await receiver.received(id, attempt);
  }
  expect(receiver.deliveriesOf(inLine)).toEqual([]);

  await redis.process.killAll();
  receiver.answer = () => 204;
  held.at(-1).end();
  await redis.restart();
  for (const each of [id, inLine]) expect((await deliveryEnded(gateway, each)).status).toBe('delivered');
  expect(new Set(receiver.deliveriesOf(id).map(({ headers }) => headers['webhook-id'])).size).toBe(1);
});

test('an attempt that outlasts its lock is not repeated, and a shutdown hands it on uncounted', async () => {
  const { gateway, worker, startWorker } = await startHalves({ webhooks: { timeout: '5min' } });
  const receiver = await startReceiver(({ attempt }) => (attempt === 1 ? undefined : 204));
  const id = await submit(gateway, receiver.url);
  await receiver.received(id);
  await startWorker();
  // Longer than a lock and the stall check that follows it.
  await delay(9000);
  expect(receiver.deliveriesOf(id)).toHaveLength(1);

  expect(await worker.stop()).toBe(0);
  expect(await deliveryEnded(gateway, id)).toMatchObject({ status: 'delivered', attempts: 1 });
});

test('with no secret a webhook is refused, or held if it was already accepted', async () => {
  const { gateway, worker: signing, startWorker } = await startHalves();
  const receiver = await startReceiver();
  await signing.stop();
  const id = await submit(gateway, receiver.url);
  const worker = await startWorker({ secrets: [] });
  const refusal = await until(async () => {
    const { status, body } = await gateway.create('echo', { x: [1] }, {}, { webhook: receiver.url });
    return status === 422 && body;
  });
  expect(refusal.detail).toContain('webhooks.secrets');

  const delivery = await deliveryOnce(gateway, id, ({ attempts }) => attempts > 0);
  expect(delivery.status).toBe('pending');
  expect(delivery.last_error).toContain('webhooks.secrets');
  expect(receiver.connections).toBe(0);

  await worker.stop();
  await startWorker();
  expect(verify(SECRET, await receiver.received(id)).id).toBe(id);
});

test('the sender checks the address itself, whatever the gateway admitted', async () => {
  const { gateway, worker, startWorker } = await startHalves();
  await worker.stop();
  await startWorker({ allow: [] });
  const receiver = await startReceiver();
  const delivery = await deliveryEnded(gateway, await submit(gateway, receiver.url));
  expect(delivery).toMatchObject({ status: 'failed', attempts: 1 });
  expect(delivery.last_error).toContain('webhooks.allow');
  expect(receiver.connections).toBe(0);
});

test('retries end at retry_for, and then Redis returns to its baseline', async () => {
  const { redis, gateway, counted } = await startHalves({
    queue: { keep_results: '5s' },
    webhooks: { concurrency: 4, timeout: '2s', retry_for: '8s' },
  });
  const hanging = await startReceiver(() => undefined);
  const flaky = await startReceiver(({ attempt }) => (attempt === 1 ? 500 : 204));
  const doomed = await submit(gateway, hanging.url);

  // It has outlived keep_results by now.
  const delivery = await deliveryEnded(gateway, doomed);
  expect(delivery).toMatchObject({ status: 'failed', last_status: null, next_attempt_at: null });
  expect(delivery.last_error).toContain('webhooks.timeout');
  // A few at a time, so that no retry waits out retry_for behind the others on a busy machine.
  for (const _ of range(10)) {
    for (const id of await submitMany(gateway, flaky.url, 20)) await flaky.received(id, 2);
  }

  await until(async () => (await redis.client.exists('{sluice}:bytes')) === 0, 'retention to end');
  const left = await redis.client.keys('*');
  expect(
    left.filter((key) =>
      /job:|put:|sending:|line:|owed|due|webhooks:([0-9a-f]{32}|delayed|active|wait)/.test(key),
    ),
  ).toEqual([]);
  expect(await redis.client.xlen('{sluice}:bull:webhooks:events')).toBeLessThan(300);
  expect([await counted('delivered'), await counted('failed')]).toEqual([200, 1]);
  expect(await counted('retried')).toBeGreaterThanOrEqual(200 + delivery.attempts - 1);
});

test('10,000 deliveries to a hanging receiver delay no others, cost no CPU, and count as bytes', async () => {
  const { redis, gateway, sender } = await startHalves({
    queue: { max_bytes: '11MiB', keep_results: '1s' },
    webhooks: { timeout: '5min' },
  });
  const hanging = await startReceiver(() => undefined);
  const healthy = await startReceiver();
  // Admission reserves less for each result once it has seen one.
  await gateway.predict('echo', { x: [1] });
  await gateway.finished((await submitMany(gateway, hanging.url, 10_000)).at(-1));
  for (const id of await submitMany(gateway, healthy.url, 10)) await healthy.received(id);
  expect(hanging.connections).toBe(32);

  // With nothing left on BullMQ's lists, there is nothing to spin on.
  const bull = '{sluice}:bull:webhooks';
  await until(async () => (await redis.client.exists(`${bull}:wait`, `${bull}:delayed`)) === 0);
  const pid = await sender();
  await until(async () => {
    const before = cpuMsOf(pid);
    await delay(1000);
    return cpuMsOf(pid) - before <= 20;
  }, 'the sender to be idle for a second');

  await expect(submitMany(gateway, hanging.url, 2000)).rejects.toThrow(/429.*max_bytes/);
});
