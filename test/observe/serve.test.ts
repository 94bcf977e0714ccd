// Two gateways and a worker on one Redis.
import { beforeAll, expect, test } from 'vitest';
import { jobSummary } from '../../src/gateway/openapi/job-replies.ts';
import { activity, prediction, status } from '../../src/gateway/openapi/replies.ts';
import { identity } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { simulated } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { metricsOf } from './support.ts';

const keys = { ops: { secret: 'the-admin-secret-0', admin: true }, app: { secret: 'an-app-secret-000' } };
const handler = `export default {
  example: {},
  finish: () => ({}),
  prepare() {
    for (const end = Date.now() + 200; Date.now() < end; );
    return { tensors: { x: { shape: [1, 1], data: Float32Array.of(1) } } };
  },
};`;
const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;

let worker;
let gateways;
let admin;
let app;

beforeAll(async () => {
  const redis = await startRedis();
  const models = { echo: simulated(), fussy: { handler: './handler.js' } };
  worker = await startSluice('worker', {
    redis,
    graphs: { fussy: identity() },
    files: { 'handler.js': handler },
    config: { slices: { count: 1 }, models },
  });
  gateways = await Promise.all(
    ['debug', 'info'].map((level) =>
      startSluice('gateway', { redis, ready: true, config: { keys }, env: { SLUICE_LOG_LEVEL: level } }),
    ),
  );
  admin = gateways[0].as(keys.ops.secret);
  app = gateways[1].as(keys.app.secret);
});

const modelStatus = async (model) =>
  (await admin.get('/v1/status')).body.models.find(({ name }) => name === model);
const linesOf = (gateway) =>
  gateway
    .output()
    .split('\n')
    .filter((line) => /^\{.*\}$/.test(line))
    .map((line) => JSON.parse(line));

test("the operator's routes need an admin key", async () => {
  const job = `/v1/admin/predictions/${'0'.repeat(32)}`;
  const routes = [
    ...['/metrics', '/v1/admin/activity', '/v1/admin/predictions'].map((path) => ['GET', path]),
    ...['cancel', 'redeliver'].map((action) => ['POST', `${job}/${action}`]),
  ];
  for (const route of routes) {
    expect([(await gateways[0].call(...route)).status, (await app.call(...route)).status]).toEqual([
      401, 403,
    ]);
  }
});

test('each gateway counts the work of all, and stages add up to the whole', async () => {
  await Promise.all([admin, app, app].map((client) => client.predict('echo', { n: 1 })));
  await app.predict('absent', {});
  for (const gateway of gateways) {
    await expect
      .poll(() => metricsOf(gateway.as(keys.ops.secret)), { timeout: 60_000 })
      .toMatchObject({
        'sluice_jobs_accepted_total{target="model.echo"}': 3,
        'sluice_jobs_finished_total{target="model.echo",outcome="succeeded"}': 3,
        'sluice_job_duration_seconds_count{target="model.echo"}': 3,
        'sluice_stage_duration_seconds_bucket{target="model.echo",stage="run",le="+Inf"}': 3,
        'sluice_batch_rows_sum{target="model.echo"}': 3,
        'sluice_request_errors_total{code="model_not_found"}': 1,
        'sluice_live_workers{target="model.echo"}': 1,
        'sluice_model_loads_total{target="model.echo"}': 1,
      });
  }
  const metrics = await metricsOf(admin);
  const stages = Object.entries(metrics).filter(([name]) => /^sluice_stage.*_sum.*model.echo/.test(name));
  const total = stages.reduce((sum, [, seconds]) => sum + seconds, 0);
  expect(total).toBeCloseTo(metrics['sluice_job_duration_seconds_sum{target="model.echo"}'], 6);
});

test('a slow handler is named as the bottleneck', async () => {
  await until(async () => {
    const reply = await app.predict('fussy', {});
    if (reply.status !== 200) throw Object.assign(new Error(reply.text), { final: true });
    return (await modelStatus('fussy')).bottleneck?.includes(
      'Preparing inputs takes longer than running them',
    );
  });
  expect((await modelStatus('fussy')).stages.prepare).toBeGreaterThan(0.19);
});

test('a crash is counted, and logged with the ids of its request', async () => {
  const reply = await app.predict('echo', { crash: true }, { 'x-request-id': 'mine', traceparent });
  expect(reply.status).toBe(500);
  await until(
    async () => (await metricsOf(admin))['sluice_deaths_total{process="engine",target="model.echo"}'] === 3,
  );
  const line = await until(() => linesOf(gateways[1]).find(({ code }) => code === 'engine_crashed'));
  expect(line).toMatchObject({ level: 50, requestId: 'mine', traceparent, status: 500 });
});

test('only the debug level has an access log, and it holds no secret', async () => {
  const { body } = await admin.post(
    '/v1/predictions?token=hush',
    { model: 'fussy', input: {} },
    { traceparent },
  );
  const line = await until(() => linesOf(gateways[0]).find(({ requestId }) => requestId === body.id));
  expect(line).toMatchObject({ method: 'POST', route: '/v1/predictions', status: 201, traceparent });
  expect(gateways[0].output()).not.toMatch(/hush|secret-0/);
  expect(gateways[1].output()).not.toContain('Answered a request');
});

test('replies have the documented fields and no others', async () => {
  const { body } = await app.create('fussy', {}, { prefer: 'wait' });
  const replies = [
    [prediction, body],
    [status, (await admin.get('/v1/status')).body],
    [activity, (await admin.get('/v1/admin/activity')).body],
    [jobSummary, (await admin.get('/v1/admin/predictions')).body.results[0]],
  ];
  for (const [schema, reply] of replies) expect(schema.parse(reply)).toEqual(reply);
});

test("with no worker the backlog still shows, and an admin can cancel any key's job", async () => {
  await worker.stop();
  const ids = [];
  for (const client of [app, admin, app]) ids.unshift((await client.create('echo', { n: 2 })).body.id);
  await until(
    async () => (await metricsOf(admin))['sluice_oldest_job_age_seconds{target="model.echo"}'] >= 1,
  );
  expect(await metricsOf(admin)).toMatchObject({
    'sluice_backlog_jobs{target="model.echo"}': 3,
    'sluice_live_workers{target="model.echo"}': 0,
  });
  expect((await modelStatus('echo')).bottleneck).toContain('no worker offers this model');

  const { results } = (await admin.get('/v1/admin/predictions')).body;
  expect(results.slice(0, 3).map(({ id, key }) => [id, key])).toEqual([
    [ids[0], 'app'],
    [ids[1], 'ops'],
    [ids[2], 'app'],
  ]);
  expect((await admin.post(`/v1/admin/predictions/${ids[0]}/cancel`)).body.status).toBe('canceled');
  expect((await admin.post(`/v1/admin/predictions/${ids[0]}/redeliver`)).status).toBe(409);
  expect((await admin.get('/v1/admin/predictions?only=webhook')).body.results).toEqual([]);
});
