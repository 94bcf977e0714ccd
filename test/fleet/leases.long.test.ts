// Hosts that vanish, freeze or take their time. The journal of a simulated model shows every run.
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { limits } from '../../src/core/limits.ts';
import { inParallel, range } from '../support/loops.ts';
import { descendantsOf, signal, until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { observedModel } from '../support/simulated.ts';
import { slicesLoaded, startFleet, startHost } from './support.ts';

/** One host, held in a batch by the job `id`. `addHost` starts a second. */
async function startHeld(modelOptions, modelSettings) {
  const model = observedModel(modelOptions, modelSettings);
  const receiver = await startReceiver();
  const webhooks = { allow: [receiver.address], secrets: [webhookSecret()] };
  const server = { shutdown_grace: '5m', max_wait: '5m' };
  const options = { graphs: {}, config: { server, models: { m: model.settings }, webhooks } };
  const { redis, gateway, hosts } = await startFleet(options);
  const gate = model.gate();
  const { id } = (await gateway.create('m', gate.input, {}, { webhook: receiver.url })).body;
  await gate.reached();
  return {
    ...{ redis, gateway, host: hosts[0], model, receiver, gate, id },
    addHost: () => startHost(redis, options),
    runsOfHeld: () => model.inputs().filter((input) => input.gate).length,
  };
}

test.concurrent('every job that a vanished host held is answered by another', async () => {
  const { gateway, host, model, gate, addHost } = await startHeld({ batches: true });
  const second = model.gate();
  const replies = inParallel(64, 64, (n) => gateway.predict('m', { n, ...second.input }));
  const counts = async () => (await gateway.get('/v1/status')).body.models[0];
  await until(async () => {
    const { queued, running } = await counts();
    return queued + running === 65;
  });
  gate.open();
  await second.reached();
  expect((await counts()).running).toBeGreaterThan(1);
  await host.killAll();
  second.open();
  await addHost();
  expect((await replies).map(({ body }) => body.n)).toEqual(range(64));
});

test.concurrent('a run of three leases happens once, with health answered and a rival idle', async () => {
  const { gateway, gate, id, addHost, runsOfHeld } = await startHeld();
  await addHost();
  await slicesLoaded(gateway, 2);
  await delay(3 * limits.leaseMs);
  await slicesLoaded(gateway, 2);
  gate.open();
  expect((await gateway.finished(id)).status).toBe('succeeded');
  expect(runsOfHeld()).toBe(1);
});

test.concurrent('a host that wakes after its lease changes nothing, and works again', async () => {
  const { redis, gateway, host, receiver, gate, id, addHost, runsOfHeld } = await startHeld();
  const frozen = [host.pid, ...descendantsOf(host.pid)];
  for (const pid of frozen) signal(pid, 'SIGSTOP');
  gate.open();
  const rival = await addHost();
  const delivered = async () => {
    const prediction = await gateway.finished(id);
    return prediction.delivery.status !== 'pending' && prediction;
  };
  const first = await until(delivered);
  await rival.stop();

  for (const pid of frozen) signal(pid, 'SIGCONT');
  // Its one engine takes this only after the stale batch.
  expect((await gateway.predict('m', { n: 1 })).body).toEqual({ n: 1 });
  expect(await delivered()).toEqual(first);
  expect([runsOfHeld(), receiver.deliveriesOf(id).length]).toEqual([2, 1]);
  expect(await redis.client.hget('{sluice}:counters', 'succeeded|model.m')).toBe('2');
});

test.concurrent('SIGTERM in a long run hands back the jobs behind it, and lets the run finish', async () => {
  const { gateway, host, gate, id, addHost, runsOfHeld } = await startHeld();
  const behind = (await gateway.create('m', { n: 1 })).body;
  const exited = host.stop();
  await addHost();
  expect((await gateway.finished(behind.id)).output).toEqual({ n: 1 });
  gate.open();
  expect([await exited, (await gateway.finished(id)).status, runsOfHeld()]).toEqual([0, 'succeeded', 1]);
});
