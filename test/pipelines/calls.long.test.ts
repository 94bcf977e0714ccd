import { beforeAll, expect, test } from 'vitest';
import { startBrowser } from '../support/browser.ts';
import { until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { scripted, stepsOf, untilSteps } from './support.ts';

const echo = observedModel({ batches: true });
let sluice;
let ops;
let upstream;
let receiver;

beforeAll(async () => {
  receiver = await startReceiver();
  upstream = await startUpstream({
    answer: ({ url, body }, response) =>
      sendJson(response, url === '/bad' ? 400 : 200, { url, got: String(body) }),
  });
  sluice = await startSluice('serve', {
    config: {
      slices: { count: 1 },
      models: { echo: echo.settings },
      pipelines: {
        flow: scripted({ timeout: '2s' }),
        narrow: scripted({ concurrency: 1, max_steps: 10 }),
      },
      upstreams: { api: { url: upstream.url, limits: ['100/s'] } },
      webhooks: { allow: [receiver.address] },
      keys: {
        ops: { secret: 'ops', admin: true, webhook_secrets: [webhookSecret()] },
        fenced: { secret: 'fenced', models: ['flow'], upstreams: [] },
        paced: { secret: 'paced', rate: '10/s', max_delay: '50ms' },
        thrifty: { secret: 'thrifty', limits: ['3/d'] },
      },
    },
  });
  ops = sluice.as('ops');
});

const run = (input, headers) => ops.predict('flow', input, headers);

test('a pipeline is called like a model: waiting, by version, with bytes, and by webhook', async () => {
  const { body, headers } = await run({ do: 'chain', n: 1 });
  expect(body).toBe('1 ab');
  const version = headers.get('sluice-version');
  expect((await ops.predict(`flow/${version}`, { do: 'chain', n: 2 })).body).toBe('2 ab');
  expect((await run(Uint8Array.of(255, 0, 1), { 'content-type': 'image/png' })).body).toEqual({ bytes: 3 });

  const { id } = (await ops.create('flow', { do: 'chain', n: 3 }, {}, { webhook: receiver.url })).body;
  expect((await receiver.received(id)).body).toMatchObject({ status: 'succeeded', output: '3 ab' });
  const step = { model: 'echo', key: 'ops', parent: id, status: 'succeeded' };
  const steps = await stepsOf(ops, id);
  expect(steps).toMatchObject([step, step, step]);
  expect((await ops.get(`/v1/predictions/${steps[0].id}`)).body.urls).not.toHaveProperty('stream');
});

test('equal calls are steps of their own, and a step can call an upstream', async () => {
  const input = { path: '/v1/x?a=b c', body: { big: 1 } };
  const { body } = await run({ do: 'all', name: 'api', inputs: [input, input] });
  const reply = { status: 200, body: { url: '/v1/x?a=b%20c', got: '{"big":1}' } };
  expect(body).toMatchObject([reply, reply]);
  expect(upstream.calls.map(({ method, headers }) => [method, headers['content-type']])).toEqual([
    ['POST', 'application/json'],
    ['POST', 'application/json'],
  ]);
  const refused = await run({ do: 'attempt', name: 'relay/api', input: { path: '/bad' } });
  expect(refused.body).toEqual({ code: 'upstream_failed', status: 400 });
  expect((await ops.post('/v1/admin/predictions/retry', { upstream: 'api' })).body).toMatchObject({
    count: 0,
    skipped: [{ count: 1, reason: expect.stringContaining('Retry the pipeline') }],
  });
});

test.each([
  [{ do: 'call', name: 'ecko', input: {} }, 404, /Step \\"ecko\\".*echo/],
  [{ do: 'call', name: 'api', input: { path: '/a/../b' } }, 422, /input.path/],
  [{ do: 'call', name: 'api', input: { model: 'x' } }, 422, /input.model/],
  [{ do: 'refuse' }, 422, /Send something else/],
  [{ do: 'forget' }, 500, /holds a promise/],
  [{ do: 'nothing' }, 500, /returned nothing/],
])('%j fails with its cause', async (input, status, cause) => {
  expect(await run(input)).toMatchObject({ status, text: expect.stringMatching(cause) });
});

test("steps have their caller's permissions, rate, budget and usage", async () => {
  for (const name of ['echo', 'api']) {
    const { status, text } = await sluice.as('fenced').predict('flow', { do: 'call', name, input: {} });
    expect([status, text]).toEqual([403, expect.stringContaining('keys.fenced.')]);
  }
  const paced = sluice.as('paced');
  const { id } = (await paced.create('flow', { do: 'all', name: 'echo', inputs: Array(6).fill({}) })).body;
  expect((await paced.finished(id)).status).toBe('succeeded');
  const starts = (await stepsOf(ops, id)).map(({ scheduled_at }) => Date.parse(scheduled_at));
  expect(Math.max(...starts) - Math.min(...starts)).toBeGreaterThanOrEqual(495);

  const spent = await sluice.as('thrifty').predict('flow', { do: 'chain', n: 4 });
  expect([spent.status, spent.text]).toEqual([429, expect.stringContaining('3/d')]);
  expect((await paced.get('/v1/usage')).text).toMatch(/"echo"[^}]*"calls":6/);
});

test('recursion needs no spare concurrency, and depth and steps are bounded', async () => {
  const recurse = (levels) => ops.predict('narrow', { do: 'recurse', levels });
  expect((await Promise.all([8, 8, 3].map(recurse))).map(({ body }) => body)).toEqual([8, 8, 3]);
  expect((await recurse(9)).text).toContain('at most 8 deep');

  const all = (name, inputs) => ({ do: 'all', name, inputs });
  expect((await ops.predict('narrow', all('echo', Array(10).fill({})))).status).toBe(200);
  for (const input of [all('echo', Array(11).fill({})), all('flow', [all('echo', Array(10).fill({}))])])
    expect((await ops.predict('narrow', input)).text).toContain('pipelines.narrow.max_steps');
});

test('cancelling, a deadline and a hang-up end the steps, at any depth', async () => {
  await ops.post('/v1/admin/models/echo/pause');
  const nested = { do: 'call', name: 'narrow', input: { do: 'call', name: 'echo', input: { n: 'never' } } };
  const { id, deadline } = (await ops.create('flow', nested, { 'cancel-after': '1h' })).body;
  const [inner] = await untilSteps(ops, id, 1);
  const [leaf] = await untilSteps(ops, inner.id, 1);
  expect(Math.abs(Date.parse(leaf.deadline) - Date.parse(deadline))).toBeLessThan(5000);
  await ops.post(`/v1/predictions/${id}/cancel`);
  for (const each of [id, inner.id]) expect(await stepsOf(ops, each)).toMatchObject([{ status: 'canceled' }]);

  const waiting = async () => (await ops.get('/v1/admin/predictions?model=echo&status=starting')).body.total;
  const hangUp = new AbortController();
  const call = ops.predict('flow', nested, {}, { signal: hangUp.signal }).catch(() => {});
  await until(async () => (await waiting()) === 1);
  hangUp.abort();
  await call;
  await until(async () => (await waiting()) === 0);

  expect((await run(nested, { 'cancel-after': '5s' })).body.code).toBe('deadline_exceeded');
  expect(await waiting()).toBe(0);
  await ops.post('/v1/admin/models/echo/resume');
  expect(echo.inputs()).not.toContainEqual({ n: 'never' });
});

test('a function that throws, hangs, spins or ends its process fails alone', async () => {
  const gate = echo.gate();
  const numbers = [...Array(20).keys()].map((n) => n + 100);
  const neighbours = numbers.map((n) => run({ do: 'chain', n, ...gate.input }));
  await gate.reached();
  const causes = {
    throw: 'out of cheese',
    stray: 'from a timer',
    hang: 'pipelines.flow.timeout',
    spin: 'without a pause',
    exit: 'exited with code 3',
    crash: 'SIGSEGV',
  };
  const failures = await Promise.all(Object.keys(causes).map((name) => run({ do: name })));
  expect(failures.map(({ body }) => [body.code, body.message])).toEqual(
    Object.values(causes).map((cause) => ['handler_failed', expect.stringContaining(cause)]),
  );
  gate.open();
  expect((await Promise.all(neighbours)).map(({ body }) => body)).toEqual(numbers.map((n) => `${n} ab`));
  expect(echo.inputs().filter(({ n }) => n >= 100)).toHaveLength(3 * numbers.length);
  expect((await ops.get('/v1/status')).body.deaths).toContainEqual(
    expect.objectContaining({ process: 'runner', model: 'flow', exit_code: 3 }),
  );
});

test('the dashboard shows the steps under their pipeline', async () => {
  const { id } = (await ops.create('flow', { do: 'chain', n: 5 }, { prefer: 'wait' })).body;
  const page = await (await startBrowser()).open(`${sluice.url}/#/jobs/${id}`);
  await page.locator('input[type=password]').fill('ops');
  await page.keyboard.press('Enter');
  await page.getByText('3 steps').waitFor();
  await page.getByRole('link', { name: '"step":"ab"' }).click();
  await page.getByRole('link', { name: id.slice(0, 8), exact: true }).waitFor();

  // A plain call's record goes at once if its caller hangs up, and otherwise a minute after its end.
  const [gate, hangUp] = [echo.gate(), new AbortController()];
  ops.predict('flow', { do: 'chain', n: 6, ...gate.input }, {}, { signal: hangUp.signal }).catch(() => {});
  await gate.reached();
  const [{ parent }] = (await ops.get('/v1/admin/predictions?model=echo')).body.results;
  hangUp.abort();
  await until(async () => (await ops.get(`/v1/admin/predictions/${parent}`)).status === 404);
  gate.open();
  await page.goto(`${sluice.url}/#/jobs/${parent}`);
  await page.getByText('Only its steps are kept').waitFor();
  await page.getByText(/^\d steps?$/).waitFor();
});
