// Streams across gateways, and through the death of each kind of process.
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { npmPackage, run } from '../clients/support.ts';
import { signal, until } from '../support/processes.ts';
import { pythonWith } from '../support/python.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { startWorkerd } from '../support/workerd.ts';
import { controls, counted, ENDLESS, errorIn, listen, outputsOf, scripted } from './support.ts';

const KEY = { authorization: 'Bearer app-secret' };
const config = { keys: { app: { secret: 'app-secret', admin: true } } };
const gateways = {};
let redis;
let worker;
let app;

beforeAll(async () => {
  redis = await startRedis();
  const models = { words: { source: './words.py' } };
  [worker, gateways.Node, gateways.Cloudflare] = await Promise.all([
    startSluice('worker', {
      redis,
      files: { 'words.py': scripted },
      config: { slices: { count: 1 }, models },
    }),
    startSluice('gateway', { redis, config, ready: true }),
    startWorkerd({ redis, config }),
  ]);
  app = gateways.Node.as('app-secret');
  await until(async () => (await app.predict('words', { steps: [] })).status === 200);
});

const call = ({ url }, input) => listen(`${url}/predictions/words`, KEY, input);

describe.each(['Node', 'Cloudflare'])('on %s', (name) => {
  test('a reader whose gateway is killed resumes, with no chunk lost or repeated', async () => {
    const doomed = await startSluice('gateway', { redis, config });
    const { gate, open } = controls();
    const steps = [{ count: 300, pause: 0.005 }, gate, 'end'];
    const { body } = await doomed.as('app-secret').create('words', { steps });
    const seen = [];
    await expect(async () => {
      for await (const event of (await listen(body.urls.stream)).events)
        if (seen.push(event) === 20) signal(doomed.pid, 'SIGKILL');
    }).rejects.toThrow('terminated');

    const url = body.urls.stream.replace(doomed.url, gateways[name].url);
    const reader = await listen(url, { 'last-event-id': seen.at(-1).id });
    seen.push(...(await reader.take(300 - seen.length)));
    open();
    seen.push(...(await reader.take()));
    expect(outputsOf(seen)).toEqual([...counted(300), 'end']);
    expect(seen.map(({ id }) => id)).toEqual(counted(303).slice(1));
  });

  test('a plain call streams, and hanging up closes its generator', async () => {
    const { log, isClosed } = controls();
    const caller = await call(gateways[name], { steps: [ENDLESS], log });
    expect(outputsOf(await caller.take(30))).toEqual(counted(30));
    caller.hangUp();
    await until(isClosed);
  });
});

test('a reader that has stalled holds no slice, and its chunks count until it is done', async () => {
  const client = new Redis(redis.url);
  const stored = async () => Number(await client.hget('{sluice}:bytes', '*'));
  const before = await stored();
  const caller = await call(gateways.Node, { steps: [{ count: 300, width: 100_000 }] });
  expect((await app.predict('words', { steps: ['next'] })).body).toEqual(['next']);
  expect((await stored()) - before).toBeGreaterThan(2 * 300 * 100_000);
  expect(outputsOf(await caller.take()).map((text) => text.trim())).toEqual(counted(300));
  await until(async () => (await stored()) <= before);
  expect(await client.exists(`{sluice}:chunks:${caller.response.headers.get('x-request-id')}`)).toBe(0);
  client.disconnect();
});

test('server.max_wait bounds the silence of a plain call, and not its length', async () => {
  const hasty = await startSluice('gateway', { redis, config: { ...config, server: { max_wait: '1s' } } });
  const { gate, open } = controls();
  const events = await (await call(hasty, { steps: [{ count: 40, pause: 0.1 }, gate] })).take();
  open();
  expect(outputsOf(events)).toEqual(counted(40));
  expect(errorIn(events).code).toBe('wait_timeout');
});

test("Replicate's clients stream", async () => {
  const [Replicate, python] = await Promise.all([
    npmPackage('replicate', '1.4.0'),
    pythonWith('replicate==1.0.7'),
  ]);
  const steps = ['Once', ' upon', '\na', ' time\n\n', '🌊'];
  const replicate = new Replicate({ baseUrl: `${gateways.Node.url}/v1`, auth: 'app-secret' });
  async function textOf(input) {
    let text = '';
    for await (const event of replicate.stream('acme/words', { input })) text += event;
    return text;
  }
  expect(await textOf({ steps })).toBe(steps.join(''));
  await expect(textOf({ steps: ['a', { raise: 'dry river' }] })).rejects.toThrow('dry river');

  const script = `
import json, sys, replicate
client = replicate.Client("app-secret", base_url=sys.argv[1])
print(json.dumps("".join(map(str, client.stream("acme/words", input={"steps": json.loads(sys.argv[2])})))))`;
  const printed = await run(python, ['-c', script, gateways.Node.url, JSON.stringify(steps)]);
  expect(JSON.parse(printed)).toBe(steps.join(''));
});

test('a stream of which Redis has lost a write fails, and does not skip it', async () => {
  const client = new Redis(redis.url);
  const [first, second] = [controls(), controls()];
  const { body } = await app.create('words', { steps: [first.gate, 'a', second.gate, 'b'], log: first.log });
  await until(() => first.pids()[0]);
  const [record, chunks] = ['job', 'chunks'].map((kind) => `{sluice}:${kind}:${body.id}`);
  const earlier = await client.getBuffer(record);
  first.open();
  await until(() => client.exists(chunks));
  await client.multi().set(record, earlier).del(chunks).exec();
  client.disconnect();
  second.open();
  const events = await (await listen(body.urls.stream)).take();
  expect([outputsOf(events), errorIn(events).detail]).toEqual([[], expect.stringContaining('Redis lost')]);
});

test('a paused model holds a stream back, and its reader waits', async () => {
  await app.post('/v1/admin/models/words/pause');
  const { body } = await app.create('words', { steps: ['late'] });
  const reader = await listen(body.urls.stream);
  expect((await app.get(`/v1/predictions/${body.id}`)).body.status).toBe('starting');
  await app.post('/v1/admin/models/words/resume');
  expect(outputsOf(await reader.take())).toEqual(['late']);
});

test('an engine that is killed before the first chunk costs the reader nothing', async () => {
  const { gate, open, log, pids } = controls();
  const { body } = await app.create('words', { steps: [gate, 'a', 'b'], log });
  const reader = await listen(body.urls.stream);
  signal(await until(() => pids()[0]), 'SIGKILL');
  await until(() => pids()[1]);
  open();
  expect(outputsOf(await reader.take())).toEqual(['a', 'b']);
});

test.each([
  ['engine', (pid) => pid, /died in mid-stream.*SIGKILL/],
  ['consumer', () => worker.pidsOf('consumer')[0], /broke off.*was lost/],
])('a killed %s ends the stream with the cause, and the job is not run again', async (_, victim, cause) => {
  const { gate, open, log, pids } = controls();
  const { body } = await app.create('words', { steps: ['a', gate, 'b'], log });
  const reader = await listen(body.urls.stream);
  await reader.take(1);
  signal(victim(pids()[0]), 'SIGKILL');
  const events = await reader.take();
  expect(events.map(({ event }) => event)).toEqual(['error', 'done']);
  expect(errorIn(events)).toEqual({ code: 'engine_crashed', detail: expect.stringMatching(cause) });
  open();
  expect((await app.predict('words', { steps: ['again'] })).body).toEqual(['again']);
  expect(await app.finished(body.id)).toMatchObject({ status: 'failed', output: null });
  expect(pids()).toHaveLength(1);
});
