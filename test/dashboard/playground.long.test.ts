// The playground, in real Chromium.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { beforeAll, expect, test } from 'vitest';
import { taskExamples } from '../../src/core/input/examples.ts';
import { plain } from '../image/support.ts';
import { colours } from '../observe/support.ts';
import { controls, scripted } from '../streams/support.ts';
import { startBrowser } from '../support/browser.ts';
import { identity } from '../support/graphs.ts';
import { MINILM } from '../support/hub.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel, simulated } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { keys, MARKUP, openDashboard } from './support.ts';

const echo = observedModel({}, { example: { text: 'Hello' } });
let redis, gateway, page;

beforeAll(async () => {
  let browser;
  [browser, redis] = await Promise.all([startBrowser(), startRedis()]);
  const worker = await startSluice('worker', {
    redis,
    files: { ...colours, 'story.py': scripted },
    graphs: { longs: identity('int64') },
    config: {
      slices: { count: 1, max_models: 1 },
      models: {
        echo: echo.settings,
        story: { source: './story.py' },
        colours: { source: './colours' },
        words: { source: MINILM, max_tokens: 8 },
        listener: simulated({}, { example: taskExamples['audio-classification'] }),
      },
    },
  });
  gateway = await startSluice('gateway', { redis, config: { keys }, ready: true });
  // Added once the slice is full, since at the start it loads whichever model is read first.
  const ops = gateway.as(keys.ops.secret);
  await until(async () => (await ops.predict('echo', {})).status === 200);
  const late = simulated(
    { load_seconds: 1 },
    { example: { query: 'A question', documents: ['one', 'two'] } },
  );
  appendFileSync(join(worker.folder, 'sluice.toml'), `\n${stringify({ models: { late } })}`);
  await ops.post('/v1/admin/reload');
  await until(async () => (await ops.get('/v1/models/late')).body.task);
  page = await openDashboard(browser, gateway.url, { path: 'playground' });
});

const editor = () => page.locator('textarea').first();
const choose = async (model) => {
  await page.getByLabel('Model').selectOption(model);
  await page.locator(`form[aria-label="Input of ${model}"]`).waitFor();
};
const editAs = (mode) => page.getByText(mode, { exact: true }).click();

async function play(input) {
  await editor().fill(input);
  await editor().press('Control+Enter');
}

test('the draft and the result stay while a model that is not resident loads', async () => {
  await choose('late');
  expect(await editor().inputValue()).toBe('{}');
  await play('{"query": "mine", "documents": ["a"]}');
  await page.shows('#result pre', '"mine"');
  await page.shows('.title', 'ready');
  await until(async () => (await gateway.as(keys.ops.secret).get('/v1/models/late')).body.example);
  await page.reload();
  await page.shows('#result pre', '"mine"');
  expect(await editor().inputValue()).toContain('"mine"');

  await page.button('Use the example').click();
  expect(await page.getByLabel('query').inputValue()).toBe('A question');
  await page.getByLabel('documents').fill('first\n\nsecond\n');
  await page.button('Run').click();
  await page.shows('#result pre', /\[\s*"first",\s*"second"\s*\]/);
});

test('a stream is shown as it comes', async () => {
  const { gate, open } = controls();
  await choose('story');
  await play(
    JSON.stringify({ steps: ['Once ', MARKUP, gate, { choices: [{ delta: { content: ' ends' } }] }] }),
  );
  await page.shows('#result .stream', `Once ${MARKUP}`);
  open();
  await page.shows('#result .stream', `Once ${MARKUP} ends`);
  await page.shows('#result', 'succeeded');
});

test('a draft outlives a change of model, of page and of editor', async () => {
  await gateway.as(keys.app.secret).predict('echo', {});
  await choose('echo');
  await until(async () => (await editor().inputValue()) === 'Hello');
  await play(MARKUP);
  await page.shows('#result pre', MARKUP);
  await editAs('JSON');
  expect(JSON.parse(await editor().inputValue())).toEqual({ text: MARKUP });
  await editor().fill('{"text": "typed as JSON"}');
  await editAs('Fields');
  await choose('longs');
  await page.visit('crashes');
  await page.visit('playground?model=echo');
  await page.shows('#result pre', MARKUP);
  expect(await editor().inputValue()).toBe('typed as JSON');
});

test('an input that cannot be sent says why, and integers stay exact', async () => {
  await play('  ');
  await page.shows('#result .bad', 'The input is empty');
  await choose('longs');
  for (const [input, words] of [
    ['', 'The input is empty'],
    ['{"x": ', 'not valid JSON'],
    ['{\n"x": [1 2]}', 'not valid JSON, at line 2, column 9'],
    ['{"x": ["one"]}', 'input.x'],
  ]) {
    await play(input);
    await page.shows('#result .bad', words);
  }
  await play('{"x": [9007199254740993]}');
  await page.shows('#result pre', '[9007199254740993]');
});

test('a text that was cut says so', async () => {
  await choose('words');
  await page.getByLabel('text').waitFor();
  await play('water '.repeat(50));
  await page.shows('#result .notice', 'was cut to 8 tokens');
  await play('water');
  await page.locator('#result .notice').waitFor({ state: 'detached' });
});

test('it takes an image', async () => {
  await choose('colours');
  const buffer = await plain('#00ff00').png().toBuffer();
  await page.setInputFiles('[type=file]', { name: 'green.png', mimeType: 'image/png', buffer });
  await page.locator(`img[src$="${buffer.toString('base64')}"]`).waitFor();
  await page.button('Run').click();
  await page.shows('#result > .gauge >> nth=0', '<b>green</b>');
  expect(await page.locator('b').count()).toBe(0);
});

test('a recording can be heard before it is sent', async () => {
  await gateway.as(keys.app.secret).predict('listener', {});
  await choose('listener');
  await page.locator('[type=file][accept="audio/*"]').waitFor();
  await until(async () => (await page.locator('audio').evaluate(({ duration }) => duration)) > 0);
});

test('a result arrives after the gateway has been killed during its run', async () => {
  const gate = echo.gate();
  await choose('echo');
  await editAs('JSON');
  await play(JSON.stringify(gate.input));
  await gate.reached();
  await gateway.killAll();
  await page.shows('#result', 'Trying again');
  gate.open();
  await startSluice('gateway', { redis, config: { keys }, port: gateway.port });
  await page.shows('#result pre', gate.input.gate);
  expect(echo.inputs().filter((input) => input.gate)).toHaveLength(1);
  expect(page.problems).toEqual([]);
});
