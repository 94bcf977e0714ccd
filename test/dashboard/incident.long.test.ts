// An operator's incident, from start to end, in real Chromium.
import { beforeAll, expect, test } from 'vitest';
import { openQueue } from '../queue/support.ts';
import { startBrowser } from '../support/browser.ts';
import { identity } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { answerChat, sendJson, startUpstream } from '../support/upstream.ts';
import { keys, openDashboard, section } from './support.ts';

let redis, upstream, sluice, app, admin, page;

beforeAll(async () => {
  let browser;
  [browser, redis, upstream] = await Promise.all([startBrowser(), startRedis(), startUpstream()]);
  sluice = await startSluice('serve', {
    redis,
    graphs: { tiny: identity() },
    config: {
      keys,
      slices: { count: 1 },
      queue: { max_bytes: '1GiB' },
      upstreams: { vendor: { url: upstream.url } },
    },
  });
  [app, admin] = [sluice.as(keys.app.secret), sluice.as(keys.ops.secret)];
  page = await openDashboard(browser, sluice.url);
});

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));
const totalOf = async (filter) => (await admin.get(`/v1/admin/predictions?limit=1&${filter}`)).body.total;
const rows = () => page.locator('.job');

test('the 40 failures of an outage are found among 100,000 jobs, opened, retried and seen to succeed', async () => {
  // The gateway's own store, since HTTP would take most of a minute over these.
  const queue = openQueue(redis, { max_bytes: '1GiB' }, 'sluice');
  async function runGoodJobs(count) {
    for (let sent = 0; sent < count; sent += 1020)
      await times(1020, (n) => queue.submit({ x: [n] }, { target: 'model.tiny', owner: 'app' }));
  }
  await runGoodJobs(49_980);
  upstream.answer = (_, response) => sendJson(response, 500, { error: { message: 'We are down.' } });
  const replies = await times(40, (n) => app.post('/relay/vendor/v1/chat', { question: `number ${n}` }));
  expect(replies.filter(({ status }) => status >= 500)).toHaveLength(40);
  upstream.answer = answerChat;
  await runGoodJobs(49_980);
  await until(
    async () => (await totalOf('status=succeeded&model=tiny')) === 99_960,
    'the good jobs',
    300_000,
  );

  await page.getByRole('link', { name: 'Jobs', exact: true }).click();
  await page.shows('.list-state', '100,000 jobs');
  await page.getByText('Failed', { exact: true }).click();
  await page.shows('.list-state', /^40 jobs/);
  expect(await rows().count()).toBe(40);

  await rows()
    .filter({ hasText: 'replied 500' })
    .getByRole('link', { name: 'POST /v1/chat' })
    .first()
    .click();
  await page.shows(`${section('Request')} pre`, /POST \/v1\/chat.*"question": "number \d+"/s);
  await page.shows(`${section('Reply')} pre`, /HTTP 500.*We are down/s);
  expect(await page.content()).not.toContain(keys.app.secret);
  await page.goBack();

  await page.button('Retry all…').click();
  await page.shows('dialog', 'Retry 40 jobs?');
  expect(await totalOf('upstream=vendor')).toBe(40);
  await page.button('Retry 40 jobs').dblclick();
  await page.shows('dialog', 'Retried 40 jobs');
  await page.keyboard.press('Enter');

  await page.visit('jobs?upstream=vendor&limit=100');
  await until(async () => (await page.locator('.job .badge.good').count()) === 40, 'the retries to succeed');
  expect(await rows().count()).toBe(80);
  const asked = upstream.calls.slice(-40).map(({ body }) => JSON.parse(body).question);
  expect(new Set(asked).size).toBe(40);
});

test('every job can be reached by paging', async () => {
  await page.visit('jobs?upstream=vendor');
  await until(async () => (await rows().count()) === 50);
  await page.getByRole('link', { name: 'Older' }).click();
  await until(async () => (await rows().count()) === 30);
  await page.reload();
  await page.shows('.job', 'POST /v1/chat');
  expect(await page.getByRole('link', { name: 'Older' }).count()).toBe(0);
});

test('a call that may have been acted on is retried only once that is said to be safe', async () => {
  upstream.answer = (_, response) => response.destroy();
  await app.post('/relay/vendor/v1/pay', {}, { 'x-request-id': 'doubtful' });
  upstream.answer = answerChat;
  await page.visit('jobs?request_id=doubtful');
  await page.button('Retry all…').click();
  await page.shows('dialog', /nothing to retry.*1 left out: The upstream may have acted/s);
  await page.getByLabel('It is safe to repeat the 1 call').check();
  await page.button('Retry 1 job').click();
  await page.shows('dialog', 'Retried 1 job');
  await page.keyboard.press('Enter');
});

test("a paused model's backlog grows and outlives a reload, and one key's part of it is canceled", async () => {
  await page.visit('');
  await page.getByRole('link', { name: 'tiny', exact: true }).click();
  await page.button('Pause').dblclick();
  await page.shows('#health', '1 of 2 paused');
  const create = async (client) => (await client.create('tiny', { x: [1] })).body.id;
  const kept = await times(30, () => create(app));
  await page.shows('figure[aria-label="Backlog"] dd', /^30$/);
  const dropped = await times(25, () => create(sluice.as(keys.other.secret)));
  await page.shows('figure[aria-label="Backlog"] dd', /^55$/);

  await page.reload();
  await page.shows('h1', 'paused');
  await page.shows('figure[aria-label="Backlog"] dd', /^55$/);

  await page.getByRole('link', { name: 'Its jobs' }).click();
  await page.getByLabel('Key', { exact: true }).pressSequentially(' other \n');
  await page.shows('.list-state', /^25 jobs/);
  await page.button('Cancel all…').click();
  await page.shows('dialog', /Cancel 25 jobs\?.*key other/);
  // The keyboard starts on the harmless button.
  await page.keyboard.press('Enter');
  await page.locator('dialog').waitFor({ state: 'detached' });
  expect(await totalOf('status=canceled')).toBe(0);
  await page.keyboard.press('Enter');
  await page.shows('dialog', 'Cancel 25 jobs?');
  kept.push(await create(sluice.as(keys.other.secret)));
  await page.button('Cancel 25 jobs').click();
  await page.shows('dialog', 'Canceled 25 jobs');

  await page.visit('models/tiny');
  await page.button('Resume').click();
  await page.shows('figure[aria-label="Backlog"] dd', /^0$/);
  const outcomes = async (ids) => {
    await until(async () => (await totalOf('status=processing')) === 0);
    const replies = await Promise.all(ids.map((id) => admin.get(`/v1/admin/predictions/${id}`)));
    return new Set(replies.map(({ body }) => body.status));
  };
  expect(await outcomes(kept)).toEqual(new Set(['succeeded']));
  expect(await outcomes(dropped)).toEqual(new Set(['canceled']));
  expect(page.problems).toEqual([]);
});
