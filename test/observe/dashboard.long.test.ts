// The dashboard in real Chromium.
import { beforeAll, expect, test } from 'vitest';
import { plain } from '../image/support.ts';
import { startBrowser } from '../support/browser.ts';
import { identity } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { startUpstream } from '../support/upstream.ts';
import { startWorkerd } from '../support/workerd.ts';
import { colours } from './support.ts';

const MARKUP = '<img src=x onerror=alert(1)>';
const keys = {
  ops: { secret: 'the-admin-secret-0', admin: true },
  app: { secret: 'an-app-secret-000', webhook_secrets: [webhookSecret()] },
};
const rude = `import os, sys
def load(options): return None
def predict(model, inputs):
    if inputs[0].get("die"):
        print("${MARKUP}", file=sys.stderr, flush=True)
        os.abort()
    raise ValueError("${MARKUP}")
`;
const echo = observedModel({ batch_seconds: 0.02 }, { example: { text: 'Hello' } });

let browser;
let redis;
let receiver;
let sluice;
let app;
let page;

beforeAll(async () => {
  [browser, redis, receiver] = await Promise.all([startBrowser(), startRedis(), startReceiver()]);
  sluice = await startSluice('serve', {
    redis,
    files: { ...colours, 'rude.py': rude },
    graphs: { longs: identity('int64') },
    config: {
      keys,
      slices: { count: 1 },
      webhooks: { allow: [receiver.address] },
      upstreams: { vendor: { url: (await startUpstream()).url, limits: ['100/h'] } },
      models: { echo: echo.settings, colours: { source: './colours' }, rude: { source: './rude.py' } },
    },
  });
  app = sluice.as(keys.app.secret);
  page = await browser.open(sluice.url);
});

const shows = (selector, text, where = page) => where.locator(selector, { hasText: text }).first().waitFor();

async function signIn(where, secret) {
  await where.locator('#key:focus').waitFor();
  await where.keyboard.type(`${secret}\n`);
}

async function play(model, input) {
  await page.selectOption('#model', model);
  await page.fill('#input', input);
  await page.press('#input', 'Control+Enter');
}

test('it asks for an admin key, by keyboard, and says what is wrong with another', async () => {
  await signIn(page, 'wrong');
  await shows('#sign-in-error', 'not one of those configured');
  await signIn(page, keys.app.secret);
  await shows('#sign-in-error', 'needs an admin key');
  await signIn(page, keys.ops.secret);
  await shows('#health', 'Serving');
  await shows('#jobs', 'No jobs yet');
  await shows('#slices', /holds .*echo/);
});

test('a burst is seen to build up and drain, and one of its jobs can be canceled', async () => {
  const gate = echo.gate();
  await app.create('echo', gate.input);
  await gate.reached();
  for (let n = 0; n < 150; n++) await app.create('echo', { n });
  await shows('#backlog dd', /^1[45]\d$/);

  const last = page.locator('#jobs li', { hasText: '{"n":149}' });
  await last.getByRole('button', { name: 'Cancel' }).press('Enter');
  await shows('#jobs li:focus', 'canceled');

  gate.open();
  await shows('#backlog dd', /^0$/);
  await shows('#models li', /echo.*Jobs wait in the queue.*Running the model/);
  const labelOf = (chart) => page.locator(`#${chart} svg`).getAttribute('aria-label');
  expect(await labelOf('backlog')).toMatch(/at most 1[45]\d /);
  for (const chart of ['rates', 'latency']) expect(await labelOf(chart)).toMatch(/at most [1-9]/);
  expect(echo.inputs().filter(({ n }) => n >= 0)).toHaveLength(149);
});

test('the playground takes text, exact JSON and an image', async () => {
  await page.selectOption('#model', 'echo');
  expect(await page.inputValue('#input')).toBe('Hello');
  await play('echo', MARKUP);
  await shows('#result pre', MARKUP);

  await play('longs', '{"x": [9007199254740993]}');
  await shows('#result pre', '[9007199254740993]');
  await play('longs', '{"x": ');
  await shows('#result .bad', 'JSON');
  await play('longs', '{"x": ["one"]}');
  await shows('#result .bad', 'input.x');

  await page.selectOption('#model', 'colours');
  const example = await page.getAttribute('#preview', 'src');
  const buffer = await plain('#00ff00').png().toBuffer();
  await page.setInputFiles('#file', { name: 'green.png', mimeType: 'image/png', buffer });
  await until(async () => (await page.getAttribute('#preview', 'src')) !== example);
  await page.click('#run');
  await shows('#result .gauge >> nth=0', '<b>green</b>');
});

test('a delivery can be repeated, and an upstream shows against its limit', async () => {
  const { body } = await app.create('echo', { n: -5 }, {}, { webhook: `${receiver.url}/hush` });
  await page.getByText('Deliveries', { exact: true }).click();
  await shows('#jobs li:only-child', 'webhook delivered');
  expect(await page.content()).not.toContain('hush');
  await page.getByRole('button', { name: 'Redeliver' }).click();
  await receiver.received(body.id, 2);

  await app.post('/relay/vendor/chat', {});
  await shows('#upstreams', /100\/h.*1 of 100/);
});

test('markup in inputs, errors, names and last words stays text', async () => {
  await app.create('rude', { [MARKUP]: MARKUP }, { prefer: 'wait' });
  await app.create('rude', { die: true });
  await page.getByText('Failed', { exact: true }).click();
  await shows('#jobs code', MARKUP);
  await shows('#jobs .bad', MARKUP);
  await page.locator('#deaths summary').last().click();
  await shows('#deaths details[open] pre', MARKUP);

  // Settings refuse such names, so these have to be put in on the way.
  await page.route('**/v1/status', async (route) => {
    const status = await (await route.fetch()).text();
    await route.fulfill({ body: status.replace(/"(name|id)":"[^"]+"/g, `"$1":"${MARKUP}"`) });
  });
  for (const list of ['models', 'slices', 'upstreams']) await shows(`#${list} h3`, MARKUP);
  expect(await page.locator('img:not(#preview), b').count()).toBe(0);
});

test('nothing is wider than a phone, and dark is dark', async () => {
  await page.setViewportSize({ width: 340, height: 700 });
  await until(() => page.evaluate(() => document.documentElement.scrollWidth <= 340), 'the page to fit');
  await page.unrouteAll({ behavior: 'wait' });
  const red = () =>
    page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  expect(await red()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await red()).toBeLessThan(50);
});

test('it works on Cloudflare, as do the metrics and the API document', async () => {
  const edge = await startWorkerd({ redis, config: { keys } });
  const other = await browser.open(edge.url);
  await signIn(other, keys.ops.secret);
  await other.selectOption('#model', 'echo');
  await other.click('#run');
  await shows('#result pre', 'Hello', other);
  await other.click('#sign-out');
  await other.locator('#sign-in').waitFor();
  expect(other.problems).toEqual([]);
  await other.close();

  expect((await edge.as(keys.ops.secret).get('/metrics')).text).toContain(
    'sluice_backlog_jobs{target="model.echo"} 0',
  );
  expect((await edge.get('/openapi.json')).text).toBe((await sluice.get('/openapi.json')).text);
});

test('an outage is never shown as health, and the page recovers', async () => {
  await page.context().setOffline(true);
  await shows('#outage', 'does not answer');
  await shows('#health', 'Not connected');
  await page.context().setOffline(false);
  await page.locator('#outage').waitFor({ state: 'hidden' });

  await sluice.stop();
  await startSluice('gateway', { redis, config: { keys }, port: sluice.port });
  await shows('#health', 'Nothing can be served');
  await shows('#slices', 'No slice is running');
  expect(page.problems).toEqual([]);
});
