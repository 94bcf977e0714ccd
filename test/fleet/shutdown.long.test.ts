import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { connect } from 'node:net';
import { afterEach, expect, test } from 'vitest';
import { cleanUp, isAlive, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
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

afterEach(cleanUp);

// Three seconds of quiet end the listening, so that a stall of the test is not taken for callers having left.
const config = { server: { shutdown_grace: '5m' } };

test('a rolling restart of two gateways and two hosts fails no request', async () => {
  const { redis, gateway, hosts } = await startFleet({ hosts: 2, config });
  const gateways = [gateway, await startSluice('gateway', { redis, config, ready: true })];

  // A load balancer that learns of a stop from /readyz alone, and retries nothing.
  const inRotation = new Set(gateways);
  const prober = startLoad(1, async () => {
    for (const each of inRotation) if (!(await isReady(each))) inRotation.delete(each);
    return null;
  });
  const balanced = (callTo) => (n) => callTo([...inRotation][n % inRotation.size])(n);
  const accepted = new Map();
  const loads = [
    startLoad(24, balanced(plainCall)),
    startLoad(
      8,
      balanced((each) => creation(each, accepted, { prefer: 'wait' })),
    ),
  ];
  const progress = () => Promise.all(loads.map((load) => load.progress(100)));

  for (const [index, old] of gateways.entries()) {
    await progress();
    expect(await old.stop()).toBe(0);
    gateways[index] = await startSluice('gateway', { redis, config, ready: true });
    inRotation.add(gateways[index]);
  }
  for (const old of hosts) {
    await progress();
    expect(await old.stop()).toBe(0);
    await startHost(redis);
    await slicesLoaded(gateways[0], 2);
  }
  await progress();
  for (const load of [...loads, prober]) expect((await load.stop()).failures).toEqual([]);
  expect(await unreconciled(gateways[0], accepted)).toEqual([]);
});

test('a stopping gateway is not ready, and closes connections by its replies', async () => {
  const gateway = await startSluice('gateway', { redis: await startRedis(), config });
  const agent = new Agent({ keepAlive: true });
  async function probe() {
    const [reply] = await once(get(`${gateway.url}/readyz?workers=optional`, { agent }), 'response');
    return reply.resume();
  }
  await until(async () => (await probe()).statusCode === 200);
  // An unused connection must not hold the stop up for the whole grace.
  await once(connect(gateway.port, '127.0.0.1'), 'connect');
  const exited = gateway.stop();
  const isGone = until(() => !isAlive(gateway.pid));
  const { headers } = await until(() => probe().then((reply) => reply.statusCode === 503 && reply));
  await isGone;
  expect([headers['sluice-error'], headers.connection, await exited]).toEqual(['not_ready', 'close', 0]);
});

test('a caller who still waits at the end of the grace gets an id, or is told to retry', async () => {
  const { gateway, hosts } = await startFleet({ config: { server: { shutdown_grace: '3s' } } });
  await hosts[0].stop();
  const waiters = [
    gateway.create('next', { x: [1] }, { prefer: 'wait' }),
    gateway.predict('next', { x: [1] }),
  ];
  await until(async () => (await gateway.get('/v1/status')).body.models[0].queued === 2);
  const [exit, created, plain] = await Promise.all([gateway.stop(), ...waiters]);
  expect([exit, created.status, created.body.status]).toEqual([0, 201, 'starting']);
  expect([plain.status, plain.headers.get('retry-after')]).toEqual([503, '1']);
});

test('with Redis down, every role stops by itself before its grace ends', async () => {
  const { redis, gateway, hosts } = await startFleet();
  const load = startLoad(8, creation(gateway, new Map()));
  await load.progress();
  await redis.process.killAll();
  const stopping = [gateway, ...hosts];
  expect(await Promise.all(stopping.map((process) => process.stop()))).toEqual([0, 0]);
  await load.stop();
  for (const process of stopping) expect(process.output()).not.toContain('Stopped at server.shutdown_grace');
});
