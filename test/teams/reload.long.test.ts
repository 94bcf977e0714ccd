// Keys change under two running gateways and a worker.
import { Hash } from '@smithy/hash-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { beforeAll, expect, it } from 'vitest';
import { plus } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSluice } from '../support/sluice.ts';
import { submit, verify } from '../webhooks/support.ts';
import { reload, writeKeys } from './support.ts';

const ops = { secret: 'secret-of-ops', admin: true };
let redis, proxy, receiver, near, far, worker, admin;
const commands = [];

beforeAll(async () => {
  [redis, receiver] = await Promise.all([startRedis(), startReceiver()]);
  proxy = await startRedisProxy(redis);
  const monitor = await redis.client.monitor();
  monitor.on('monitor', (_, words) => commands.push(words.join(' '))).on('error', () => {});
  const config = {
    keys: { ops, app: { secret: 'secret-old' } },
    slices: { count: 1 },
    webhooks: { allow: [receiver.address] },
  };
  [near, far, worker] = await Promise.all([
    startSluice('gateway', { redis, config, ready: true }),
    startSluice('gateway', { redis: proxy, config, ready: true }),
    startSluice('worker', { redis, config, graphs: { echo: plus(0) } }),
  ]);
  admin = near.as(ops.secret);
  return () => monitor.disconnect();
});

const statusesOf = (secret) =>
  Promise.all([near, far].map(async (gateway) => (await gateway.as(secret).get('/v1/models')).status));

async function apply(keys) {
  writeKeys([near, far, worker], { ops, ...keys });
  return reload(admin);
}

it('adds, rotates and revokes a key on every gateway by the time that the reload answers', async () => {
  expect(await statusesOf('secret-new')).toEqual([401, 401]);
  const outcome = await apply({
    app: { secret: ['secret-new', 'secret-old'] },
    more: { secret: 'secret-3' },
  });
  expect(outcome).toMatchObject({
    status: 'succeeded',
    hosts: [{ status: 'succeeded' }],
    gateways: [{ status: 'succeeded' }, { status: 'succeeded' }],
  });
  for (const secret of ['secret-old', 'secret-new', 'secret-3'])
    expect(await statusesOf(secret)).toEqual([200, 200]);
  const { id } = (await near.as('secret-old').create('echo', { x: [1] })).body;

  await apply({ app: { secret: 'secret-new' } });
  for (const secret of ['secret-old', 'secret-3']) expect(await statusesOf(secret)).toEqual([401, 401]);
  expect((await far.as('secret-new').finished(id)).status).toBe('succeeded');
  expect(worker.output()).not.toContain('need a restart');
});

it("takes a SageMaker call that is signed with any of a key's secrets", async () => {
  await apply({ app: { secret: ['secret-new', 'secret-old'] } });
  async function invoke(secretAccessKey) {
    const credentials = { accessKeyId: 'app', secretAccessKey };
    const sha256 = Hash.bind(null, 'sha256');
    const signer = new SignatureV4({ credentials, region: 'eu-west-1', service: 'sagemaker', sha256 });
    const [path, body] = ['/endpoints/echo/invocations', '{"x":[1]}'];
    const headers = { host: `127.0.0.1:${near.port}`, 'content-type': 'application/json' };
    const signed = await signer.sign({ method: 'POST', path, headers, body });
    return (await near.post(path, body, signed.headers)).headers.get('sluice-error');
  }
  const errors = await Promise.all(['secret-new', 'secret-old', 'secret-other'].map(invoke));
  expect(errors).toEqual([null, null, 'unauthorized']);
});

it('passes a SIGHUP on to the other gateways', async () => {
  writeKeys([near, far], { ops, app: { secret: 'secret-hup' } });
  process.kill(near.pid, 'SIGHUP');
  await until(async () => String(await statusesOf('secret-hup')) === '200,200');
  expect(await statusesOf('secret-new')).toEqual([401, 401]);
});

it.each([
  ['a mistake', { ops, app: { secret: 'secret with spaces' } }, 'keys.app.secret: expected text'],
  ['no keys at all', {}, 'every caller would be an admin'],
])('keeps the keys of a gateway whose settings have %s, and says which', async (_, keys, cause) => {
  await apply({ app: { secret: 'secret-kept' } });
  writeKeys([far], keys);
  const { status, gateways } = await reload(admin);
  expect(status).toBe('failed');
  expect(gateways.filter(({ error }) => error)).toEqual([
    {
      gateway: expect.stringContaining(`-${far.pid}`),
      status: 'failed',
      error: expect.stringContaining(cause),
    },
  ]);
  expect([await statusesOf('secret-kept'), await statusesOf()]).toEqual([
    [200, 200],
    [401, 401],
  ]);
});

it('signs with the secrets of the latest reload, in a sender that is already running', async () => {
  const [first, second] = ['first', 'second'].map(webhookSecret);
  const deliveryTo = async (secret) => receiver.received(await submit(far.as(secret), receiver.url));
  await apply({ app: { secret: 'secret-a', webhook_secrets: [first] } });
  verify(first, await deliveryTo('secret-a'));

  await apply({
    app: { secret: 'secret-a', webhook_secrets: [second] },
    late: { secret: 'secret-b', webhook_secrets: [first] },
  });
  verify(first, await deliveryTo('secret-b'));
  const rotated = await deliveryTo('secret-a');
  verify(second, rotated);
  expect(() => verify(first, rotated)).toThrow();
});

it('revokes a key on a gateway that was cut off from Redis during the reload', async () => {
  await apply({ app: { secret: 'secret-leaked' } });
  proxy.refuse();
  expect((await apply({})).status).toBe('failed');
  proxy.restore();
  await until(async () => String(await statusesOf('secret-leaked')) === '401,401');
});

it('has sent no secret to Redis', () => {
  expect(commands.some((command) => command.includes('keeps the keys'))).toBe(true);
  expect(commands.filter((command) => /secret[- ](?!to sign)\w|whsec_/.test(command))).toEqual([]);
});
