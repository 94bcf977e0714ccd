// Each page of the dashboard, in real Chromium.
import { beforeAll, expect, test } from 'vitest';
import { linear } from '../derive/support.ts';
import { startBrowser } from '../support/browser.ts';
import { identity } from '../support/graphs.ts';
import { freePort, until } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { answerChat, sendJson, startUpstream } from '../support/upstream.ts';
import { startWorkerd } from '../support/workerd.ts';
import { put, reload } from '../versions/support.ts';
import { keys, MARKUP, openDashboard, section } from './support.ts';

const LONG_NAME = 'a-model-with-a-name-that-is-far-longer-than-any-phone-is-wide';
const rude = `import os, sys
def load(options): return None
def predict(model, inputs):
    if inputs[0].get("die"):
        print("${MARKUP}", file=sys.stderr, flush=True)
        os.abort()
    raise ValueError("${MARKUP}")
`;
const echo = observedModel({ batch_seconds: 0.005 }, { example: { text: 'Hello' } });

let browser, redis, receiver, sluice, app, page;

beforeAll(async () => {
  const answer = (call, response) =>
    call.url.includes('broken') ? sendJson(response, 500, { error: MARKUP }) : answerChat(call, response);
  [browser, redis, receiver] = await Promise.all([startBrowser(), startRedis(), startReceiver()]);
  sluice = await startSluice('serve', {
    redis,
    files: {
      'rude.py': rude,
      'numbered/1/model.onnx': identity(),
      'numbered/2/model.onnx': identity('int64'),
    },
    graphs: { quick: linear() },
    config: {
      keys,
      slices: { count: 1, max_models: 5 },
      webhooks: { allow: [receiver.address] },
      upstreams: {
        vendor: { url: (await startUpstream({ answer })).url, limits: ['100/h'] },
        gone: { url: `http://127.0.0.1:${await freePort()}` },
      },
      models: {
        echo: echo.settings,
        quick: { precision: 'int8' },
        rude: { source: './rude.py' },
        [LONG_NAME]: { source: './numbered', traffic: { 1: 90, 2: 10 } },
      },
    },
  });
  app = sluice.as(keys.app.secret);
  page = await openDashboard(browser, sluice.url, { secret: null });
});

const rowOf = (id) => page.locator('.job', { has: page.locator(`.what > a[href$="${id}"]`) });

test("it says what is wrong with a key, and shows one that is not an admin's nothing", async () => {
  const { body } = await app.create('echo', { private: 'for app alone' }, { prefer: 'wait' });
  const replies = [];
  const record = (reply) => reply.url().includes('/v1/') && replies.push(reply.status());
  page.on('response', record);
  for (const [key, words] of [
    ['two words', 'A key has no spaces'],
    ['“quoted”', 'cannot have the character'],
    ['wrong', 'not one of those configured'],
    [keys.other.secret, 'needs an admin key'],
  ]) {
    await page.signIn(key);
    await page.shows('#sign-in [role=alert]', words);
  }
  for (const path of [`jobs/${body.id}`, 'jobs?key=app', 'usage', 'models/echo']) {
    await page.visit(path);
    await page.reload();
    await page.shows('#sign-in', 'needs an admin key');
    expect(await page.locator('main > :not(#sign-in)').count()).toBe(0);
  }
  expect(new Set(replies)).toEqual(new Set([401, 403]));
  page.off('response', record);

  await page.visit(`jobs/${body.id}`);
  await page.signIn(` Bearer ${keys.ops.secret} `);
  await page.shows(`${section('Input')} pre`, 'for app alone');
});

test('a burst that no page watched is in the charts, at every range', async () => {
  await page.goto('about:blank');
  const gate = echo.gate();
  await app.create('echo', gate.input);
  await gate.reached();
  const burst = await Promise.all(Array.from({ length: 150 }, (_, n) => app.create('echo', { n })));
  const history = async () =>
    (await sluice.as(keys.ops.secret).get('/v1/admin/history?range=5m')).body.points;
  await until(async () => (await history()).some(({ backlog }) => backlog >= 140));
  gate.open();
  await Promise.all(burst.map(({ body }) => app.finished(body.id)));

  await page.visit('');
  for (const range of ['5 min', 'Hour', 'Day']) {
    await page.getByText(range, { exact: true }).click();
    await page.reload();
    await page.getByRole('radio', { name: range, checked: true }).waitFor();
    await until(async () => (await page.peakOf('Backlog', 'waiting')) >= 140);
    for (const line of [
      ['Jobs', 'arriving'],
      ['Jobs', 'finishing'],
      ['Latency', 'median'],
    ])
      await until(async () => (await page.peakOf(...line)) > 0);
  }
  await page.shows('.model', /echo.*Jobs wait in the queue.*Running the model/);
});

test('a model whose jobs all fail is not called ready, and leads to them', async () => {
  for (let n = 0; n < 20; n++) await app.create('rude', { n, long: `${'x'.repeat(30_000)} the end` });
  await page.shows('.model', /rude.*failing.*Its last 20 jobs all failed/);
  await page.shows('#health', '1 of 6 failing');
  await page.getByRole('link', { name: 'Its last 20 jobs' }).click();
  await page.shows('.list-state', /^20 jobs/);
  await page.locator('.what > a').first().click();
  await page.shows(`${section('Input')} pre`, /x{30000} the end/);
});

test('the list says when it holds still, and moves on afterwards', async () => {
  await page.visit('jobs?model=echo');
  await page.shows('.job', 'echo');
  for (const aim of [
    () => page.locator('.job').first().hover(),
    () => page.getByRole('link', { name: 'Clear' }).press('Tab'),
  ]) {
    await aim();
    await page.shows('.list-state', 'Held still');
    const { body } = await app.create('echo', { n: -1 });
    await page.shows('.list-state', /Held still.*1 not shown/);
    expect(await rowOf(body.id).count()).toBe(0);
    await page.locator('h1').click();
    await rowOf(body.id).waitFor();
    await page.shows('.list-state', 'Live');
  }
});

test('a double click cancels once, and a delivery is repeated only when asked for', async () => {
  const gate = echo.gate();
  await app.create('echo', gate.input);
  await gate.reached();
  const create = async () =>
    (await app.create('echo', { n: -2 }, {}, { webhook: `${receiver.url}/hush` })).body.id;
  const [listed, opened] = [await create(), await create()];
  const posts = [];
  page.on('request', (request) => request.method() === 'POST' && posts.push(request.url().split('/').at(-1)));

  const button = rowOf(listed).getByRole('button');
  await button.dblclick({ delay: 150 });
  await page.shows('.job button', 'canceled');
  await button.press('Enter');
  await page.visit(`jobs/${opened}`);
  await page.button('Cancel').dblclick({ delay: 150 });
  await page.shows(section('Webhook'), /delivered.*204/);
  gate.open();
  expect(posts).toEqual(['cancel', 'cancel']);
  expect(await page.content()).not.toContain('hush');

  await page.button('Redeliver').dblclick();
  await receiver.received(opened, 2);
  expect(posts).toEqual(['cancel', 'cancel', 'redeliver']);
});

test("an upstream's error is not green, and its outage has a cause", async () => {
  await app.post('/relay/vendor/v1/chat', {}, { 'x-tokens': '70' });
  await app.post('/relay/vendor/v1/broken', {}, { prefer: 'respond-async' });
  for (let n = 0; n < 5; n++) await app.post('/relay/gone/v1/chat', {}, { prefer: 'respond-async' });
  await page.visit('jobs?upstream=vendor');
  await page.shows('.job:has(.badge.bad)', /replied 500.*POST \/v1\/broken/);
  await page.visit('');
  await page.shows(`${section('Upstreams')} li`, /vendor.*1 of 2 jobs failed.*100\/h.*of 100/);
  await page.shows(`${section('Upstreams')} li`, /gone.*down.*(ECONNREFUSED|refused)/);
  await page.visit('upstreams/gone');
  await page.shows(section('Endpoints'), /127\.0\.0\.1.*down since.*(ECONNREFUSED|refused)/);
});

test('usage is shown by key, and a model by version', async () => {
  await page.getByRole('link', { name: 'Usage' }).click();
  await page.getByRole('link', { name: 'app', exact: true }).click();
  await page.shows('h1', 'app');
  await page.shows('tr:has-text("upstream vendor") [data-label="Tokens in"]', /^70$/);

  for (let n = 0; n < 3; n++) await app.predict(`${LONG_NAME}/2`, { x: [1] });
  await page.visit(`models/${LONG_NAME}`);
  await page.shows('tr:has-text("10%") [data-label="Succeeded"]', /^3$/);
  await page.shows('tr:has-text("10%") [data-label="Mean"]', /\d m?s/);
  await page.shows('tr:has-text("90%") [data-label="Succeeded"]', /^0$/);
  await page.visit('models/rude');
  await page.shows('[data-label="Failed"]', '20 (100%)');
});

test("a model's page has its int8 agreement, and what a new version has lost", async () => {
  await page.visit('models/quick');
  await page.shows('main', /Runs in int8: value agreement 0\.9\d+ on average/);
  await app.predict('quick', { x: Array(64).fill(1) });
  const renamed = { outputs: [['z', 'float32', ['batch', 48]]], nodes: [['MatMul', ['x', 'w'], ['z']]] };
  put(sluice, 'quick.onnx', linear(undefined, renamed));
  await reload(sluice.as(keys.ops.secret));
  await page.shows('p.warn', 'has no output "y"');
});

test('markup stays text, and nothing is wider than a phone', async () => {
  const fields = { metadata: { [MARKUP]: MARKUP } };
  const { body } = await app.create(
    'rude',
    { [MARKUP]: MARKUP },
    { prefer: 'wait', 'x-request-id': '<b>id</b>' },
    fields,
  );
  const relayed = await app.post(
    '/relay/vendor/v1/broken',
    { model: MARKUP },
    { prefer: 'respond-async', 'x-note': MARKUP },
  );
  await app.create('rude', { die: true }, { prefer: 'wait' });
  await page.setViewportSize({ width: 320, height: 700 });
  const block = (title) => `${section(title)} pre`;
  const places = {
    'jobs?model=rude': ['.job code', '.job p.bad'],
    [`jobs/${body.id}`]: ['.notice', block('Input'), block('Metadata')],
    [`jobs/${relayed.body.id}`]: [block('Request'), block('Reply')],
    [`jobs?key=${encodeURIComponent(MARKUP)}&${encodeURIComponent(MARKUP)}=1`]: ['.filters'],
    [`playground?model=${encodeURIComponent(MARKUP)}`]: ['.missing'],
    crashes: ['details'],
    'models/rude': ['details'],
  };
  const others = {
    usage: 'table',
    'upstreams/gone': '.pair',
    [`models/${LONG_NAME}`]: 'table',
    playground: 'textarea',
    '': '.model',
  };
  for (const path of [...Object.keys(places), ...Object.keys(others)]) {
    await page.visit(path);
    for (const selector of places[path] ?? []) await page.shows(selector, MARKUP);
    if (path in others) await page.locator(others[path]).first().waitFor();
    expect(await page.locator('img, b').count(), path).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(320);
  }
  // A short name takes one line, and a long one a few.
  const linesOf = (name) =>
    page.getByRole('link', { name, exact: true }).evaluate((link) => link.offsetHeight / 20);
  expect(await linesOf('echo')).toBeLessThan(1.5);
  expect(await linesOf(LONG_NAME)).toBeLessThan(3.5);
  await page.shows(section('Crashes'), /rude's engine.*3 times/);
  expect(await page.locator(`${section('Crashes')} li`).count()).toBe(1);
});

test('dark is dark, and the keyboard starts each page from its top', async () => {
  await page.setViewportSize({ width: 1240, height: 900 });
  const red = () =>
    page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  expect(await red()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await red()).toBeLessThan(50);

  await page.getByRole('link', { name: 'echo', exact: true }).press('Enter');
  await page.shows('h1', 'echo');
  await page.keyboard.press('Tab');
  await page.shows(':focus', /^Try it$/);
  expect(await page.title()).toBe('echo · Sluice');
});

test('it works on Cloudflare, as do the metrics and the API document', async () => {
  const edge = await startWorkerd({ redis, config: { keys } });
  const other = await openDashboard(browser, edge.url, { path: 'playground?model=echo' });
  await other.button('Run').click();
  await other.shows('#result pre', 'Hello');
  await other.getByRole('link', { name: 'Open the job' }).click();
  await other.shows(`${section('Output')} pre`, 'Hello');
  await other.visit('?range=1h');
  await until(async () => (await other.peakOf('Backlog', 'waiting')) >= 140);
  await other.button('Sign out').click();
  await other.locator('#sign-in').waitFor();
  expect(await other.evaluate(() => sessionStorage.length)).toBe(0);
  expect(other.problems).toEqual([]);
  await other.close();

  expect((await edge.as(keys.ops.secret).get('/metrics')).text).toContain(
    'sluice_backlog_jobs{target="model.echo"} 0',
  );
  expect((await edge.get('/openapi.json')).text).toBe((await sluice.get('/openapi.json')).text);
});

test('an outage is never shown as health, and the page recovers', async () => {
  await page.visit('');
  await page.context().setOffline(true);
  await page.shows('#outage', 'does not answer');
  await page.shows('#health', 'Not connected');
  await page.context().setOffline(false);
  await page.locator('#outage').waitFor({ state: 'hidden' });

  await sluice.stop();
  await startSluice('gateway', { redis, config: { keys }, port: sluice.port });
  await page.shows('#health', 'Nothing can be served');
  await page.shows(section('Slices'), 'No slice is running');
  await page.shows(section('Crashes'), "rude's engine");
  expect(page.problems).toEqual([]);
});
