// The relay against mocks that count as each vendor does. Windows of seconds stand for their minutes.
import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { peakOf, sendJson, startUpstream } from '../support/upstream.ts';
import { startVendor } from '../support/vendors/index.ts';
import { later, statusOf } from './support.ts';

const KEY = 'a-sluice-key';
const textOf = (tokens) => 'and '.repeat(tokens);
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const statusesOf = (replies) => [...new Set(replies.map(({ status }) => status))];
const mocks = {};
let server, sluice;

/** Each is a vendor, its mock's options, and the upstream's settings. */
const entries = {
  openai: ['openai', { limits: { tokens: 30_000 }, minuteMs: 3000 }, { limits: ['30000 tokens/3s'] }],
  azure: ['azure', { limits: { tokens: 30_000 }, minuteMs: 3000 }, { limits: ['30000 tokens/3s'] }],
  small: ['openai', { limits: { tokens: 30_000 } }],
  seconds: ['azure', { limits: { requests: 600 } }, { limits: ['600/min'] }],
  unstated: ['azure', { limits: { requests: 3 }, minuteMs: 10_000 }],
  output: [
    'anthropic',
    { limits: { output: 8000 }, latencyMs: 2000 },
    { limits: ['8000 output tokens/min'] },
  ],
  input: ['anthropic', { limits: { input: 40_000 } }, { limits: ['40000 input tokens/min'] }],
  dense: [
    'anthropic',
    { limits: { input: 20_000, output: 4000 }, minuteMs: 2000, charactersPerToken: 3, outputTokens: 300 },
    { limits: ['20000 input tokens/2s', '4000 output tokens/2s'] },
  ],
  spent: ['anthropic'],
  gemini: ['gemini', { charactersPerToken: 0.01 }, { limits: ['3000 tokens/4s'] }],
  delayed: ['gemini', { limits: { requests: 1 }, minuteMs: 3000 }],
  keyed: ['gemini'],
  pages: ['github'],
  secondary: ['github'],
  primary: ['github', { limits: { requests: 2 }, minuteMs: 3000 }],
};

beforeAll(async () => {
  const upstreams = {};
  for (const [name, [vendor, options, settings]] of Object.entries(entries)) {
    mocks[name] = await startVendor(vendor, options);
    // On a busy machine the mock can be this late in noticing a call.
    upstreams[name] = { ...mocks[name].settings, margin: '500ms', ...settings };
  }
  mocks.silent = await startUpstream({ answer: (_, response) => sendJson(response, 200, { text: 'Hi' }) });
  upstreams.silent = { url: mocks.silent.url, limits: ['3000 tokens/min'] };
  server = await startSluice('serve', { config: { upstreams, keys: { app: { secret: KEY, admin: true } } } });
  sluice = server.as(KEY);
});

function ask(name, prompt = 'Hi', maxTokens?, headers?) {
  const { path, body } = mocks[name].request('m', prompt, maxTokens);
  return sluice.post(`/relay/${name}${path}`, body, headers);
}

const refusalsAt = (name) => mocks[name].calls.filter(({ refused }) => refused).length;

describe.concurrent('OpenAI and Azure', () => {
  test.each(['openai', 'azure'])('%s is charged max_tokens, however short the reply', async (name) => {
    expect(statusesOf(await times(18, () => ask(name, 'Hi', 4000)))).toEqual([200]);
    const peak = peakOf(mocks[name].spends('m', 'tokens'), { unit: 'tokens', windowMs: 3000 });
    expect([refusalsAt(name), peak <= 30_000]).toEqual([0, true]);
  });

  test('a request too large for the limit is returned at once, and pauses nobody', async () => {
    const { status, body } = await ask('small', 'Hi', 31_000);
    expect([status, body.error.message]).toEqual([429, expect.stringContaining('Request too large')]);
    expect(await statusOf(sluice, 'small')).toMatchObject({ state: 'ready', learnt_rate: null });
    expect((await ask('small')).status).toBe(200);
    expect(mocks.small.calls).toHaveLength(2);
  });

  test("Azure's requests for a minute are kept second by second", async () => {
    expect(statusesOf(await times(30, () => ask('seconds')))).toEqual([200]);
    expect(refusalsAt('seconds')).toBe(0);
  });

  test('what Azure says is left is kept to, though it names no reset', async () => {
    for (let call = 0; call < 4; call++) expect((await ask('unstated')).status).toBe(200);
    expect(refusalsAt('unstated')).toBe(0);
  });
});

describe.concurrent('Anthropic', () => {
  test('calls run together, whatever their max_tokens', async () => {
    const replies = await Promise.all(
      [16_000, 4096, 4096, 4096, 4096].map((most) => ask('output', 'Hi', most)),
    );
    expect([statusesOf(replies), mocks.output.mostAtOnce]).toEqual([[200], 5]);
  });

  test('counting, batches and a cached prompt are not charged as input', async () => {
    const start = textOf(45_000);
    const system = [{ type: 'text', text: start, cache_control: { type: 'ephemeral' } }];
    const params = { ...mocks.input.request('m', 'Hi').body, system };
    mocks.input.account.cached = new Set([start]);
    const replies = await Promise.all([
      sluice.post('/relay/input/v1/messages/count_tokens', mocks.input.request('m', start).body),
      sluice.post('/relay/input/v1/messages/batches', { requests: [{ custom_id: 'a', params }] }),
      ...(await times(5, () => sluice.post('/relay/input/v1/messages', params))),
    ]);
    expect([statusesOf(replies), refusalsAt('input')]).toEqual([[200], 0]);
    expect((await ask('input', start)).body.code).toBe('cost_exceeds_limit');
  });

  test('a backlog whose prompts and answers are longer than guessed is never refused', async () => {
    expect(statusesOf(await times(40, () => ask('dense', textOf(1000))))).toEqual([200]);
    expect(refusalsAt('dense')).toBe(0);
  });

  test("a spend limit gets the vendor's own reply", async () => {
    mocks.spent.account.stop = 'spend';
    const { status, body } = await ask('spent');
    expect([status, body.error.details.error_code]).toEqual([429, 'enforced_spend_limit_reached']);
    expect(mocks.spent.calls).toHaveLength(1);
  });
});

describe.concurrent('Gemini', () => {
  test('at most three calls that report 1,000 tokens pass in a window of 3,000', async () => {
    const once = () => ask('gemini', 'Ten chars.', 0);
    for (let call = 0; call < 5; call++) expect((await once()).body.usageMetadata.totalTokenCount).toBe(1000);
    expect(peakOf(mocks.gemini.calls, { windowMs: 4000 })).toBeLessThanOrEqual(3);
  });

  test("the wait in an error's details is obeyed", async () => {
    expect([(await ask('delayed')).status, (await ask('delayed')).status]).toEqual([200, 200]);
    expect(refusalsAt('delayed')).toBe(1);
  });

  test('a key may be in the query, and goes no further', async () => {
    const { path, body } = mocks.keyed.request('m', 'Hi');
    const withKey = async (key, client = server) =>
      (await client.post(`/relay/keyed${path}?key=${key}`, body)).status;
    expect([await withKey(KEY), await withKey('wrong'), await withKey('unused', sluice)]).toEqual([
      200, 401, 200,
    ]);
    expect(mocks.keyed.calls.map(({ url }) => url)).toEqual([path, path]);
  });
});

describe.concurrent('GitHub', () => {
  test('a client that follows links and redirects stays on the relay', async () => {
    const numbers = [];
    for (let url = `${server.url}/relay/pages/repos/a/renamed/issues`; url; ) {
      const reply = await fetch(url, { headers: { authorization: `token ${KEY}` } });
      numbers.push((await reply.json())[0].number);
      url = /<([^>]*)>; rel="next"/.exec(reply.headers.get('link'))?.[1];
    }
    expect(numbers).toEqual([1, 2, 3]);
    const { output } = await sluice.finished(
      (await sluice.get('/relay/pages/repos/a/b/issues', later)).body.id,
    );
    expect(output.headers.link).toContain(`<${server.url}/relay/pages/repositories/1/issues?page=2>`);
  });

  test('a 403 with Retry-After pauses it', async () => {
    mocks.secondary.account.stop = 'secondary';
    const get = () => sluice.get('/relay/secondary/repos/a/b/issues', later);
    await get();
    const pausedUntil = await until(async () => (await statusOf(sluice, 'secondary')).paused_until);
    await times(30, get);
    expect(Date.parse(pausedUntil) - Date.now()).toBeGreaterThan(30_000);
    expect(mocks.secondary.calls).toHaveLength(1);
  });

  test('a 403 for a spent quota is waited out', async () => {
    const { url, settings, calls } = mocks.primary;
    await times(2, () => fetch(`${url}/user`, { headers: settings.headers }));
    expect((await sluice.get('/relay/primary/user')).status).toBe(200);
    expect(calls.map(({ refused }) => refused)).toEqual([false, false, true, false]);
  });
});

test('a token limit that finds no usage says so, once', async () => {
  await times(2, () => sluice.post('/relay/silent/v1/generate', { prompt: 'Hi', max_tokens: 1 }));
  await until(async () => (await statusOf(sluice, 'silent')).replies_without_usage === 2);
  expect(server.output().match(/A reply from \w+ stated no usage/g)).toEqual([
    'A reply from silent stated no usage',
  ]);
});
