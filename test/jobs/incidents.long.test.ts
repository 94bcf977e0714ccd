// What needs `sluice serve` itself: direct calls, a restart, the settings and the commands.
import { beforeAll, describe, expect, it } from 'vitest';
import { ran } from '../cli/support.ts';
import { directCalls, goDirect } from '../direct/support.ts';
import { gather } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';

const keys = { ops: { secret: 'ops-secret', admin: true }, app: { secret: 'app-secret' } };
const later = { prefer: 'respond-async' };

async function start(config) {
  const [redis, upstream] = await Promise.all([startRedis(), startUpstream()]);
  const echo = observedModel();
  const options = {
    redis,
    graphs: { lookup: gather() },
    config: {
      keys,
      slices: { count: 1 },
      models: { echo: echo.settings },
      upstreams: {
        api: { url: upstream.url, limits: ['1000/s'], headers: { authorization: 'Bearer vendor-secret' } },
        single: { url: upstream.url, concurrency: 1 },
      },
      ...config,
    },
  };
  const sluice = await startSluice('serve', options);
  const [ops, app] = [sluice.as(keys.ops.secret), sluice.as(keys.app.secret)];
  const find = async (query) => (await ops.get(`/v1/admin/predictions?${query}`)).body;
  const restart = () => sluice.stop().then(() => startSluice('serve', { ...options, port: sluice.port }));
  async function stored() {
    const names = await redis.client.keys('*');
    return String([names, await redis.client.mget(names)]);
  }
  return { redis, upstream, echo, options, sluice, ops, app, find, restart, stored };
}

describe('one host', () => {
  let service;
  beforeAll(async () => {
    service = await start({ server: { max_wait: '3s' } });
  });
  const cli = (args, key = keys.ops) =>
    ran(args.split(' '), { env: { SLUICE_URL: service.sluice.url, SLUICE_KEY: key.secret } });

  it('records a direct call that fails, or that outlasts its wait, as it does a queued one', async () => {
    const { ops, app, find, echo } = service;
    await goDirect(ops, 'lookup', { x: [1] });
    const before = await directCalls(ops, 'lookup');
    await app.predict('lookup', { x: [99] }, { 'x-request-id': 'direct' });
    expect(await directCalls(ops, 'lookup')).toBe(before + 1);
    const { results } = await find('model=lookup');
    expect(results).toMatchObject([{ request_id: 'direct', key: 'app', status: 'failed', plain: true }]);
    expect((await app.get(`/v1/predictions/${results[0].id}/input`)).text).toBe('{"x":[99]}');

    await goDirect(ops, 'echo', {});
    const gate = echo.gate();
    const calls = [app.predict('echo', gate.input)];
    await gate.reached();
    await ops.post('/v1/admin/models/echo/pause');
    calls.push(app.predict('echo', { queued: true }));
    for (const { status, headers } of await Promise.all(calls)) {
      const found = await find(`request_id=${headers.get('x-request-id')}`);
      expect([status, found.results]).toMatchObject([504, [{ code: 'wait_timeout', input_kept: true }]]);
    }
    gate.open();
    await ops.post('/v1/admin/models/echo/resume');
  });

  it('sends a paused model no direct call, and answers its caller once it is resumed', async () => {
    const { ops, app, echo } = service;
    await goDirect(ops, 'echo', {});
    await ops.post('/v1/admin/models/echo/pause');
    const call = app.predict('echo', { held: true });
    await until(async () => (await ops.get('/v1/status')).body.models[0].queued === 1);
    expect(echo.inputs()).not.toContainEqual({ held: true });
    await ops.post('/v1/admin/models/echo/resume');
    expect((await call).body).toEqual({ held: true });
  });

  it('does not send a paused upstream the call that a worker already holds', async () => {
    const { ops, app, upstream, find } = service;
    const responses = [];
    upstream.answer = (_, response) => responses.push(response);
    const create = async () => (await app.post('/relay/single/x', {}, later)).body.id;
    const ids = [await create()];
    // A call that is slow to connect can be overtaken.
    await until(() => responses.length === 1);
    ids.push(await create());
    await until(async () => (await find('upstream=single&status=processing')).total === 2);
    await ops.post('/v1/admin/upstreams/single/pause');
    upstream.answer = (_, response) => sendJson(response, 200, {});
    sendJson(responses[0], 200, {});
    await app.finished(ids[0]);
    await until(async () => (await find('upstream=single&status=starting')).total === 1);
    expect(upstream.calls).toHaveLength(1);
    await ops.post('/v1/admin/upstreams/single/resume');
    expect((await app.finished(ids[1])).status).toBe('succeeded');
  });

  it("shows each attempt's cause, and keeps a large input and no key in Redis", async () => {
    const { ops, app, upstream, stored } = service;
    const statuses = [503, 400];
    upstream.answer = (_, response) => sendJson(response, statuses.shift() ?? 200, {});
    const large = JSON.stringify('é'.repeat(400_000));
    const headers = { ...later, 'x-api-key': keys.app.secret, cookie: 'a=cookie-secret' };
    const { id } = (await app.post(`/relay/api/x?k=${keys.app.secret}`, large, headers)).body;
    await app.finished(id);
    const { attempts } = (await ops.get(`/v1/admin/predictions/${id}`)).body;
    expect(attempts.map(({ error }) => error)).toEqual([expect.stringContaining('503'), null]);
    expect((await ops.get(`/v1/predictions/${id}/input`)).body.body).toBe(large);
    expect(await stored()).toContain('éé');
    expect(await stored()).not.toMatch(/(app|vendor|cookie)-secret/);

    const retry = await app.finished((await ops.post(`/v1/predictions/${id}/retry`)).body.id);
    expect([retry.output.status, String(upstream.calls.at(-1).body)]).toEqual([200, large]);
    expect((await app.get(`/v1/predictions/${retry.id}/input`)).body.code).toBe('input_not_kept');
    expect((await app.post(`/v1/predictions/${retry.id}/retry`)).status).toBe(409);
  });

  it('goes on with a bulk action from its cursor when time runs out', async () => {
    const { redis, app, find } = service;
    const hasty = await startSluice('gateway', { redis, config: { keys, server: { max_wait: '1ms' } } });
    const create = () => app.create('lookup', { x: [1] }, { 'x-request-id': 'many' }, { delay: '1h' });
    for (const _ of range(9)) await Promise.all(range(50).map(create));
    const act = async (action, filters) => {
      const env = { SLUICE_URL: hasty.url, SLUICE_KEY: keys.ops.secret };
      return (await ran(['jobs', action, '--request-id', 'many', ...filters], { env })).stdout;
    };
    const first = await hasty
      .as(keys.ops.secret)
      .post('/v1/admin/predictions/cancel', { request_id: 'many' });
    expect(first.body).toMatchObject({ count: 100, cursor: expect.any(String) });
    expect(await act('cancel', [])).toBe('Canceled 350 jobs.\n');
    expect(await act('retry', [])).toBe('Retried 0 jobs.\n');
    expect(await act('retry', ['--status', 'canceled'])).toBe('Retried 450 jobs.\n');
    await until(async () => (await find('model=lookup&status=succeeded')).total === 450);
  });

  it('is run from a terminal, and keeps a pause across a restart', async () => {
    const { app, restart } = service;
    const { id } = (await app.create('lookup', { x: [77] }, { prefer: 'wait' }, { metadata: '\u009b2J' }))
      .body;
    const table = (await cli('jobs list --model lookup --status failed --limit 1')).stdout;
    expect(table).toMatch(new RegExp(`^ID .*\\n${id} .* app +lookup +failed .*\\n\\n.*newest of 2 jobs`));
    expect(
      JSON.parse((await cli('jobs list --since 1h --limit 150 --json', keys.app)).stdout).results,
    ).toHaveLength(150);
    expect((await cli(`jobs show ${id}`)).stdout).toMatch(/Metadata +"\\u009b2J"\nInput +\{"x":\[77\]\}/);
    expect(JSON.parse((await cli('jobs show direct --json')).stdout).input).toEqual({ x: [99] });
    for (const args of ['jobs cancel', `jobs cancel ${id}`, 'jobs list --status done', 'pause lookpu'])
      expect(await cli(args)).toMatchObject({
        code: 1,
        stdout: '',
        stderr: expect.stringMatching(/^sluice: /),
      });

    expect((await cli('pause lookup')).stdout).toContain('Paused the model lookup');
    const retry = JSON.parse((await cli(`jobs retry ${id} --json`, keys.app)).stdout);
    await restart();
    expect((await cli('status')).stdout).toMatch(/lookup +\w+, paused +1 /);
    expect((await cli('jobs cancel --all --dry-run')).stdout).toBe('Would cancel 1 job.\n');
    expect((await cli('resume lookup')).stdout).toBe('Resumed the model lookup, with 1 job waiting.\n');
    expect((await app.finished(retry.id)).retry_of).toBe(id);
  });
});

it('keeps nothing of an input past its job with queue.keep_inputs off', async () => {
  const { ops, app, upstream, find, stored } = await start({ queue: { keep_inputs: false } });
  upstream.answer = (_, response) => sendJson(response, 400, {});
  const input = { x: [[99], [7654321]] };
  await goDirect(ops, 'lookup', { x: [1] });
  await app.predict('lookup', input);
  await app.create('lookup', input, { prefer: 'wait' });
  await app.post('/relay/api/7654321', input);
  const { results } = await find('only=error');
  expect(results.map(({ input_kept }) => input_kept)).toEqual([false, false, false]);
  expect(await stored()).not.toContain('7654321');
  expect((await ops.post('/v1/admin/predictions/retry', {})).body).toMatchObject({
    count: 0,
    skipped: [{ count: 3 }],
  });
});
