// Bursts through two gateways and three relay workers, at mocks that enforce strict sliding windows.
import { setTimeout as delay } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import OpenAI from 'openai';
import { range } from '../../test/support/loops.ts';
import { cleanUp, until } from '../../test/support/processes.ts';
import { startRedis } from '../../test/support/redis.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { quotaUsed } from '../../test/support/upstream.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, seededRandom, succeeded } from '../load.ts';
import { sharedUpstreams } from '../relay/sharing.ts';
import { vendorPools } from '../relay/vendors.ts';
import { report } from '../report.ts';
import { startUpstreams } from '../upstream-process.ts';

const perSecond = { count: 50, windowMs: 1000 };
const tokenLimit = { unit: 'tokens', count: 40_000, windowMs: 2000 };
const longWindow = { count: 100, windowMs: 4000 };
const mockOf = (...limits) => ({ limits, jitterMs: 10, latencyMs: 100 });
const chat = { model: 'm', messages: [{ role: 'user', content: 'Hello' }] };

const refusedOf = (calls) => calls.filter(({ refused }) => refused).length;

/** Every call at once, half through each gateway. Gives how many succeeded. */
async function burst(gateways, upstream, count, costOf = () => ({})) {
  const request = () => {
    const { maxTokens, used = 0 } = costOf();
    const body = { ...chat, max_tokens: maxTokens };
    return requestBytes('POST', `/relay/${upstream}/v1/chat/completions`, body, { 'x-tokens': used });
  };
  const each = count / gateways.length;
  const halves = await Promise.all(
    gateways.map(({ port }) => closedLoop({ port, request, callers: each, count: each })),
  );
  return halves.flat().filter(succeeded).length;
}

function pacedRows(title, count, done, calls, limit) {
  const used = quotaUsed(calls, limit);
  return [
    [`${title}: succeeded, of ${count}`, done, 'all', done === count],
    ['  429s at the mock', refusedOf(calls), 'none', refusedOf(calls) === 0],
    ['  % of the quota used', used, '90 or more', used >= 90],
  ];
}

function learntRows(count, done, calls) {
  const refused = (100 * refusedOf(calls)) / calls.length;
  const settled = quotaUsed(calls.slice(count / 5), perSecond);
  return [
    [`No limit configured: succeeded, of ${count}`, done, 'all', done === count],
    ['  % of sends refused', refused, 'under 5', refused < 5],
    ['  % of the quota used, whole run', quotaUsed(calls, perSecond)],
    ['  % of the quota used, after the first fifth', settled, '80 or more', settled >= 80],
  ];
}

/** Three workers under BullMQ's `limiter`, each refused call tried again a second later. */
async function throughBullMq(redis, url, count) {
  const connection = { host: '127.0.0.1', port: redis.port };
  async function send() {
    const response = await fetch(url, { method: 'POST', body: JSON.stringify(chat) });
    await response.text();
    if (!response.ok) throw new Error('Refused');
  }
  const options = {
    connection,
    concurrency: 50,
    limiter: { max: perSecond.count, duration: perSecond.windowMs },
  };
  const workers = range(3).map(() => new Worker('peer', send, options));
  const queue = new Queue('peer', { connection });
  await Promise.all(workers.map((worker) => worker.waitUntilReady()));
  await queue.addBulk(
    range(count).map(() => ({ name: 'call', data: {}, opts: { attempts: 3, backoff: 1000 } })),
  );
  await until(
    async () => (await queue.getJobCountByTypes('completed', 'failed')) === count,
    'BullMQ',
    120_000,
  );
  const done = await queue.getCompletedCount();
  await Promise.all([queue, ...workers].map((each) => each.close()));
  return done;
}

async function throughSdk(url, count) {
  const client = new OpenAI({ baseURL: url, apiKey: 'unused' });
  const results = await Promise.allSettled(range(count).map(() => client.chat.completions.create(chat)));
  return results.filter(({ status }) => status === 'fulfilled').length;
}

async function startFleet(config) {
  const redis = await startRedis();
  const options = { redis, config, ready: true };
  const workers = await Promise.all(range(3).map(() => startSluice('worker', options)));
  const gateways = await Promise.all(range(2).map(() => startSluice('gateway', options)));
  const standing = `{sluice}:standing:upstream.${Object.keys(config.upstreams)[0]}`;
  await until(async () => (await redis.client.hlen(standing)) === workers.length);
  // Lets the processes finish starting, which would otherwise be measured as network jitter.
  await delay(1000);
  return { redis, gateways };
}

/** The vendors' minutes are real ones, so the outages run meanwhile. */
async function sharedRows() {
  const [pools, shared] = await Promise.all([vendorPools(), sharedUpstreams()]);
  const keys = {
    flood: { secret: 'flood' },
    quiet: { secret: 'quiet' },
    ops: { secret: 'ops', admin: true },
  };
  const { gateways } = await startFleet({ upstreams: { ...pools.upstreams, ...shared.upstreams }, keys });
  const isolation = await shared.isolationRows(gateways[1]);
  await pools.queue(gateways[0]);
  const [outages] = await Promise.all([shared.outageRows(gateways[1]), delay(pools.takesMs)]);
  return [...(await pools.rows()), ...outages, ...isolation];
}

async function burstRows() {
  const mocks = await startUpstreams({
    plain: mockOf(perSecond),
    tokens: mockOf(tokenLimit),
    windows: mockOf(perSecond, longWindow),
    unknown: mockOf(perSecond),
    bullmq: mockOf(perSecond),
    sdk: mockOf(perSecond),
  });
  const upstreams = {
    plain: { url: mocks.plain.url, limits: ['50/s'] },
    tokens: { url: mocks.tokens.url, limits: ['40000 tokens/2s'] },
    windows: { url: mocks.windows.url, limits: ['50/s', '100/4s'] },
    unknown: { url: mocks.unknown.url },
  };
  const { redis, gateways } = await startFleet({ upstreams });

  const random = seededRandom(1);
  function unevenCost() {
    const maxTokens = Math.ceil(20 + 980 * random() ** 2);
    return { maxTokens, used: Math.ceil(maxTokens * (0.5 + random() / 2)) };
  }
  const plain = await burst(gateways, 'plain', 1000);
  const tokens = await burst(gateways, 'tokens', 1000, unevenCost);
  // These two share their time, but not their first seconds, when a burst is taking the cores.
  const [unknown, windows] = await Promise.all([
    burst(gateways, 'unknown', 1500),
    delay(5000).then(() => burst(gateways, 'windows', 620)),
  ]);
  const bullmq = await throughBullMq(redis, mocks.bullmq.url, 1000);
  const sdk = await throughSdk(mocks.sdk.url, 1000);

  const peerRows = (title, done, calls) => [
    [`${title}: succeeded, of 1000`, done],
    ['  429s at the mock', refusedOf(calls)],
  ];
  return [
    ...pacedRows('50/s', 1000, plain, await mocks.plain.calls(), perSecond),
    ...pacedRows('40000 tokens/2s, uneven costs', 1000, tokens, await mocks.tokens.calls(), tokenLimit),
    ...pacedRows('50/s and 100/4s', 620, windows, await mocks.windows.calls(), longWindow),
    ...learntRows(1500, unknown, await mocks.unknown.calls()),
    ...peerRows("BullMQ's limiter at 50/s, three attempts", bullmq, await mocks.bullmq.calls()),
    ...peerRows("The OpenAI SDK's own retries", sdk, await mocks.sdk.calls()),
  ];
}

export default async function run() {
  const shared = await sharedRows();
  await cleanUp();
  return report([...(await burstRows()), ...shared]);
}
