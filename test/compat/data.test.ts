// Today's build takes over a Redis that the release left when it was killed. record-data.ts made each item.
import { Webhook } from 'standardwebhooks';
import { beforeAll, describe, expect, test } from 'vitest';
import { root, until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startUpstream } from '../support/upstream.ts';
import { loadKeys } from './redis-data.ts';
import { configFor, echo } from './service.ts';
import { recorded, start } from './support.ts';

const data = recorded('data');
const { ids } = data;

let gateway;
let receiver;
let upstream;
let service;

beforeAll(async () => {
  const redis = await startRedis();
  receiver = await startReceiver();
  upstream = await startUpstream({ answer: echo });
  // A job holds its webhook's address. The upstream's is only in the settings.
  await loadKeys(redis.client, data.keys, { from: data.receiver, to: receiver.address });
  // Links then read as they did. Nothing calls that address.
  const config = { ...configFor({ receiver, upstream }), server: { public_url: data.origin } };
  service = { files: recorded('files'), config, redis };
  gateway = await start(root, 'gateway', service);
});

const poll = async (name, client = gateway) => (await client.get(`/v1/predictions/${ids[name]}`)).body;
const ended = (name, client = gateway) =>
  until(
    async () => {
      const prediction = await poll(name, client);
      return (prediction.completed_at || prediction.code) && prediction;
    },
    `the job "${name}" to end`,
    30_000,
  );
const versions = Object.fromEntries(data.models.map(({ id, version }) => [id, version]));

describe('before any worker starts', () => {
  test('the catalogue lists the models, and checks inputs against them', async () => {
    const { body } = await gateway.get('/v1/models');
    expect(body.data).toMatchObject(data.models.map(({ state: _, ...lasting }) => lasting));
    expect((await gateway.create('plus', { wrong: [[1]] })).body.code).toBe('invalid_input');
    expect((await gateway.get('/v1/status')).body.upstreams).toMatchObject([{ name: 'echo' }]);
  });

  test.each(Object.keys(data.finished))('the finished job "%s" reads as it did', async (name) => {
    expect(await poll(name)).toMatchObject(data.finished[name]);
  });

  test("a key lists its own jobs, newest first, and cannot read another's", async () => {
    const paced = gateway.as('paced-secret');
    const { results } = (await paced.get('/v1/predictions')).body;
    expect(results.map(({ id }) => id)).toEqual([ids.scheduled, ids.scheduledFirst]);
    expect((await poll('succeeded', paced)).code).toBe('prediction_not_found');
  });

  test('filters find its jobs', async () => {
    const found = async (query) =>
      (await gateway.get(`/v1/admin/predictions?${query}`)).body.results.map(({ id }) => id);
    expect((await found('')).sort()).toEqual(Object.values(ids).sort());
    expect(await found('key=paced')).toEqual([ids.scheduled, ids.scheduledFirst]);
    expect(await found('model=shout&only=error')).toEqual([ids.failed]);
    expect(await found('upstream=echo&reply_status=200')).toEqual([ids.relayed]);
    expect(await found('only=webhook&status=canceled')).toEqual([ids.owedWebhook]);
    expect((await gateway.get(`/v1/predictions/${ids.queuedRelay}/input`)).body.body).toBe('{"n":3}');
  });

  test('an idempotency key gives its job again, and refuses another body', async () => {
    const repeat = async (key, x) => (await gateway.create('plus', { x }, { 'idempotency-key': key })).body;
    expect(await repeat('first', [[1, 2]])).toMatchObject({ id: ids.succeeded, output: { y: [[2, 3]] } });
    expect(await repeat('second', [[10, 20]])).toMatchObject({ id: ids.queued, status: 'starting' });
    expect((await repeat('first', [[9]])).code).toBe('idempotency_key_reused');
  });

  test('an upload is listed as it was', async () => {
    expect((await gateway.get(`/v1/files/${data.file.id}`)).body).toMatchObject(data.file);
    expect((await gateway.get('/v1/files')).body.results).toMatchObject([data.file]);
  });

  test('the totals carry on', async () => {
    const { text } = await gateway.get('/metrics');
    expect(text).toContain('sluice_jobs_accepted_total{target="upstream.echo"} 4\n');
    expect(text).toContain('sluice_jobs_finished_total{target="model.shout",outcome="failed"} 1\n');
  });
});

describe('with a worker', () => {
  beforeAll(() => start(root, 'worker', service).then(() => {}));

  test.each([
    ['queued', 'plus', { y: [[11, 21]] }],
    ['queuedHandled', 'handled', 50],
    [
      'queuedText',
      'embed',
      [
        [2, 4],
        [4, 8],
      ],
    ],
    ['running', 'shout', 'RUNNING'],
  ])('the job "%s" runs, and %s keeps its version', async (name, model, output) => {
    expect(await ended(name)).toMatchObject({ status: 'succeeded', output });
    // A new call, so that the version is the one that this build computed.
    const reply = await gateway.predict(model, (await poll(name)).input);
    expect(reply.body).toEqual(output);
    expect(reply.headers.get('sluice-version')).toBe(versions[model]);
  });

  test('a scheduled job runs once its time has come', async () => {
    const job = await ended('scheduled', gateway.as('paced-secret'));
    expect(job).toMatchObject({ status: 'succeeded', output: { y: [[8]] } });
    expect(Date.parse(job.started_at)).toBeGreaterThanOrEqual(Date.parse(data.scheduledAt.scheduled));
  });

  test('a job scheduled decades ahead waits, holds its key back, and can be canceled', async () => {
    const rare = gateway.as('rare-secret');
    expect((await ended('distantFirst', rare)).output).toEqual({ y: [[1]] });
    expect(await poll('distant', rare)).toMatchObject({
      status: 'starting',
      scheduled_at: data.scheduledAt.distant,
    });
    expect((await rare.create('plus', { x: [[1]] })).body.code).toBe('rate_limited');
    expect((await rare.post(`/v1/predictions/${ids.distant}/cancel`)).body.status).toBe('canceled');
  });

  test('a job whose deadline passed meanwhile fails', async () => {
    expect(await ended('overdue')).toMatchObject({ status: 'failed', code: 'deadline_exceeded' });
  });

  test('relay calls are sent once, but for a POST that may have arrived', async () => {
    const echoed = async (name) => JSON.parse((await ended(name)).output.body);
    expect(await echoed('queuedRelay')).toEqual({ method: 'POST', url: '/later?b=2', body: '{"n":3}' });
    expect(await echoed('sentGet')).toEqual({ method: 'GET', url: '/hang', body: '' });
    expect(await ended('sentPost')).toMatchObject({ status: 'failed', code: 'outcome_unknown' });
    expect(upstream.calls.map(({ method, url }) => `${method} ${url}`).sort()).toEqual([
      'GET /hang',
      'POST /later?b=2',
    ]);
  });

  test("an upload's content reaches a model", async () => {
    const { body } = await gateway.predict('shout', { text: data.file.urls.get });
    expect(body).toBe(`data:text/plain;base64,${btoa('from a file')}`.toUpperCase());
  });

  test.each([
    ['owedWebhook', 1, { status: 'canceled' }],
    ['retriedWebhook', 2, { status: 'succeeded', output: { y: [[4]] } }],
    ['queuedWebhook', 1, { status: 'succeeded', output: { y: [[6]] } }],
  ])('"%s" is delivered and signed, at attempt %i', async (name, attempts, expected) => {
    const { path, text, headers } = await receiver.received(ids[name]);
    expect([path, headers['webhook-id']]).toEqual(['/hook', `msg_${ids[name]}`]);
    expect(new Webhook(webhookSecret()).verify(text, headers)).toMatchObject(expected);
    await until(async () => (await poll(name)).delivery.status === 'delivered');
    expect((await poll(name)).delivery.attempts).toBe(attempts);
  });
});
