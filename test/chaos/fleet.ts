// Two gateways and two worker hosts, each with its own path to one Redis, and the services that they call.
import { join } from 'node:path';
import { clientOf } from '../support/client.ts';
import { plus, slow } from '../support/graphs.ts';
import { folderWith, freePort, launch, root, until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startRedisProxy } from '../support/redis-proxy.ts';
import { startSluice } from '../support/sluice.ts';
import { ADDS } from './plan.ts';

export const SECRET = webhookSecret();
export const KEY = 'chaos-key';

async function startUpstream() {
  const port = await freePort();
  const args = ['--import', 'tsx', join(root, 'test/chaos/upstream.ts'), String(port)];
  const server = launch(process.execPath, args, { cwd: root });
  await server.until(() => server.output().includes('listening'));
  const url = `http://127.0.0.1:${port}`;
  return { url, calls: async () => (await fetch(`${url}/calls`)).json() };
}

/** `start` also brings it back after a kill, on the same port and folder. */
async function startMember(role, index, redis, options) {
  const proxy = await startRedisProxy(redis);
  const [folder, port] = [folderWith(), await freePort()];
  const lives = [];
  const member = {
    name: `${role} ${index}`,
    proxy,
    url: `http://127.0.0.1:${port}`,
    sluice: undefined,
    log: () => lives.map((life) => life.output()).join('\n'),
    async start() {
      member.sluice = await startSluice(role, { ...options, redis: proxy, folder, port });
      lives.push(member.sluice);
    },
  };
  await member.start();
  return member;
}

export async function startFleet({ callsPerSecond, keepResults, slowModel, answerDelivery }) {
  const [redis, upstream, receiver] = await Promise.all([
    // Rewriting the log early keeps a restart short, and lets a kill land in mid-rewrite.
    startRedis(['--auto-aof-rewrite-min-size', '16mb']),
    startUpstream(),
    startReceiver(answerDelivery),
  ]);
  const options = {
    graphs: { one: plus(ADDS.one), two: plus(ADDS.two), slow: slow(1) },
    config: {
      // Long enough that a busy machine is not taken for a lost job.
      server: { max_wait: '4min' },
      models: { slow: slowModel },
      slices: { count: 1, cores_each: 1 },
      queue: { keep_results: keepResults },
      keys: { chaos: { secret: KEY, admin: true, webhook_secrets: [SECRET] } },
      webhooks: { allow: [receiver.address], retry_delay: '500ms' },
      // Some twenty processes share the machine, so a call's travel time varies more than the default allows.
      upstreams: { vendor: { url: upstream.url, limits: [`${callsPerSecond}/s`], margin: '250ms' } },
    },
  };
  const pair = (role) => Promise.all([0, 1].map((index) => startMember(role, index, redis, options)));
  const [gateways, hosts] = await Promise.all([pair('gateway'), pair('worker')]);

  const client = clientOf(gateways[0].url, KEY);
  await until(
    async () => {
      const { slices } = (await client.get('/v1/status')).body;
      return slices.filter(({ live }) => live).length === 2 && (await client.get('/readyz')).status === 200;
    },
    'both hosts to be ready',
    150_000,
  );
  return { redis, upstream, receiver, gateways, hosts };
}
