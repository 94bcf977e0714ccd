import { beforeAll, describe, expect, test } from 'vitest';
import { gather, identity, log } from '../support/graphs.ts';
import { freePort, until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { deliveryEnded, deliveryOnce, submit, submitMany, verify } from './support.ts';

const [NEW, OLD, OTHER] = ['new', 'old', 'other'].map(webhookSecret);
const CAP = 4;

let redis, server, main, other, paced, receiver, hanging, unlisted, closedPort;
/** How `receiver` answers, by path. */
const answers = {};

/** A URL at which attempt N gets the Nth reply, and later ones get the last. */
function answering(...replies) {
  const path = `/${Object.keys(answers).length}`;
  answers[path] = (delivery, response) => {
    const reply = replies[Math.min(delivery.attempt, replies.length) - 1];
    return typeof reply === 'function' ? reply(delivery, response) : reply;
  };
  return receiver.url + path;
}

beforeAll(async () => {
  receiver = await startReceiver((delivery, response) => answers[delivery.path](delivery, response));
  hanging = await startReceiver(() => undefined);
  unlisted = await startReceiver();
  closedPort = await freePort();
  redis = await startRedis();
  server = await startSluice('serve', {
    redis,
    graphs: { echo: identity(), gather: gather(), log: log() },
    config: {
      slices: { count: 1 },
      keys: {
        main: { secret: 'main-key', admin: true, webhook_secrets: [NEW, OLD] },
        other: { secret: 'other-key', webhook_secrets: [OTHER] },
        paced: { secret: 'paced-key', rate: '1/h', max_delay: '10h', webhook_secrets: [OTHER] },
      },
      webhooks: {
        allow: [receiver.address, hanging.address, `127.0.0.1:${closedPort}`],
        concurrency: CAP,
        retry_delay: '20ms',
        timeout: '5min',
      },
    },
  });
  main = server.as('main-key');
  [other, paced] = [main.as('other-key'), main.as('paced-key')];
});

test('the webhook worker starts with the first delivery', async () => {
  await main.predict('echo', { x: [1] });
  expect(server.pidsOf('webhooks.js')).toEqual([]);
  await receiver.received(await submit(main, answering(204)));
  expect(server.pidsOf('webhooks.js')).toHaveLength(1);
});

describe('a delivery', () => {
  test('is the prediction, which polling already shows when it arrives', async () => {
    let polled;
    const url = answering(async ({ body }) => {
      polled = (await main.get(`/v1/predictions/${body.id}`)).body;
      return 200;
    });
    const id = await submit(main, url, { input: { x: [1, 2] } });

    expect(await deliveryEnded(main, id)).toEqual({
      status: 'delivered',
      attempts: 1,
      last_attempt_at: expect.any(String),
      next_attempt_at: null,
      last_status: 200,
      last_error: null,
    });
    const { delivery, ...prediction } = polled;
    expect(delivery.status).toBe('pending');
    expect(prediction).toMatchObject({ status: 'succeeded', output: { y: [1, 2] } });
    expect(receiver.deliveriesOf(id).map((each) => verify(NEW, each))).toEqual([prediction]);
  });

  test("verifies with either of its key's secrets, and with no other key's", async () => {
    const ours = await receiver.received(await submit(main, answering(204)));
    const theirs = await receiver.received(await submit(other, answering(204)));
    for (const secret of [NEW, OLD]) {
      expect(verify(secret, ours)).toEqual(ours.body);
      expect(() => verify(secret, theirs)).toThrow('No matching signature');
    }
    expect(verify(OTHER, theirs)).toEqual(theirs.body);
    expect(() => verify(OTHER, ours)).toThrow('No matching signature');
  });

  test('spells non-finite numbers as a reply does', async () => {
    const id = await submit(main, answering(204), { model: 'log', input: { x: [0, -1] } });
    expect((await receiver.received(id)).body.output).toEqual({ y: ['-Infinity', 'NaN'] });
  });

  test('is sent for failure, cancellation and expiry too', async () => {
    const url = answering(204);
    const failed = await submit(main, url, { model: 'gather', input: { x: [99] } });
    // This spends the key's allowance, so that its next jobs stay queued.
    await submit(paced, url);
    const canceled = await submit(paced, url);
    await paced.post(`/v1/predictions/${canceled}/cancel`);
    const expired = await submit(paced, url, { headers: { 'cancel-after': '1s' } });

    expect(verify(NEW, await receiver.received(failed)).status).toBe('failed');
    expect(verify(OTHER, await receiver.received(canceled)).status).toBe('canceled');
    expect(verify(OTHER, await receiver.received(expired)).code).toBe('deadline_exceeded');
  });
});

describe('retries', () => {
  test('keep their id and body through three failures and a late answer', async () => {
    let unanswered;
    const hold = (_, response) => {
      unanswered = response;
    };
    const drop = (_, response) => void response.destroy();
    const id = await submit(main, answering(500, drop, 404, hold));
    await receiver.received(id, 4);
    expect(await deliveryOnce(main, id, () => true)).toMatchObject({ status: 'pending', last_status: 404 });
    unanswered.end();

    expect(await deliveryEnded(main, id)).toMatchObject({
      status: 'delivered',
      attempts: 4,
      last_error: null,
    });
    const sent = receiver.deliveriesOf(id);
    expect(sent.map((each) => verify(NEW, each).id)).toEqual([id, id, id, id]);
    expect(new Set(sent.map(({ headers, text }) => headers['webhook-id'] + text)).size).toBe(1);
  });

  test('wait for Retry-After, as seconds or as a date', async () => {
    const later = new Date(Date.now() + 12 * 3600_000).toUTCString();
    const id = await submit(main, answering([429, { 'retry-after': '1' }], [503, { 'retry-after': later }]));
    const delivery = await deliveryOnce(main, id, ({ attempts }) => attempts === 2);
    const [first, second] = receiver.deliveriesOf(id);
    expect(second.at - first.at).toBeGreaterThanOrEqual(1000);
    expect(Math.abs(Date.parse(delivery.next_attempt_at) - Date.parse(later))).toBeLessThan(60_000);
  });

  test('end at a 410, and redelivery starts them again under the same id', async () => {
    const id = await submit(main, answering(410, 500, 204));
    expect(await deliveryEnded(main, id)).toMatchObject({ status: 'failed', attempts: 1, last_status: 410 });

    expect((await other.post(`/v1/predictions/${id}/redeliver`)).status).toBe(404);
    expect((await main.post(`/v1/predictions/${id}/redeliver`)).body.delivery.status).toBe('pending');
    expect(await deliveryEnded(main, id)).toMatchObject({ status: 'delivered', attempts: 2 });
    const ids = receiver.deliveriesOf(id).map(({ headers }) => headers['webhook-id']);
    expect(ids).toEqual(Array(3).fill(`msg_${id}`));
  });

  test('are cut short by a redelivery', async () => {
    const id = await submit(main, answering([503, { 'retry-after': '3600' }], 204));
    await deliveryOnce(main, id, ({ attempts }) => attempts === 1);
    await main.post(`/v1/predictions/${id}/redeliver`);
    expect((await deliveryEnded(main, id)).status).toBe('delivered');
  });

  test('do not follow a 2xx whose body never ends', async () => {
    const id = await submit(
      main,
      answering((_, response) => void response.writeHead(200).write('…')),
    );
    expect(await deliveryEnded(main, id)).toMatchObject({ status: 'delivered', attempts: 1 });
  });
});

describe('addresses', () => {
  test('an unlisted private receiver is refused at submission, naming the setting', async () => {
    const { status, body } = await main.create('echo', { x: [1] }, {}, { webhook: unlisted.url });
    expect([status, body.code]).toEqual([422, 'webhook_refused']);
    expect(body.detail).toContain('webhooks.allow');
  });

  test('a redirect is a failure, and is not followed', async () => {
    const id = await submit(main, answering([307, { location: unlisted.url, 'retry-after': '3600' }]));
    const delivery = await deliveryOnce(main, id, ({ attempts }) => attempts > 0);
    expect(delivery).toMatchObject({ status: 'pending', last_status: 307 });
    expect(delivery.last_error).toContain('Redirects are not followed');
    expect(unlisted.connections).toBe(0);
  });
});

describe('bad receivers', () => {
  test('one that refuses connections gets its delivery once it is up', async () => {
    const id = await submit(main, `http://127.0.0.1:${closedPort}/`);
    const { last_error } = await deliveryOnce(main, id, ({ attempts }) => attempts > 1);
    expect(last_error).toContain('ECONNREFUSED');
    const revived = await startReceiver(undefined, { port: closedPort });
    expect(verify(NEW, await revived.received(id)).id).toBe(id);
  });

  test('one that hangs holds up only its own deliveries, and only for that key', async () => {
    const held = [];
    hanging.answer = ({ path }, response) => (path === '/fine' ? 204 : void held.push(response));
    const stuck = await submitMany(main, hanging.url, 40);
    await until(() => held.length === CAP);
    // Asking again must not buy another slot.
    const [inFlight] = hanging.byJob.keys();
    await main.post(`/v1/predictions/${inFlight}/redeliver`);

    for (const id of await submitMany(main, answering(204), 20)) await receiver.received(id);
    await hanging.received(await submit(other, `${hanging.url}/fine`));
    expect(await main.finished(stuck.at(-1))).toMatchObject({ status: 'succeeded', output: { y: [1] } });
    expect(held).toHaveLength(CAP);

    hanging.answer = () => 204;
    for (const response of held) response.end();
    for (const id of stuck) {
      expect((await deliveryEnded(main, id)).status).toBe('delivered');
      expect(hanging.deliveriesOf(id)).toHaveLength(id === inFlight ? 2 : 1);
    }
  });
});
