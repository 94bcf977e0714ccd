// What one call looks like from both ends, through `sluice serve` with no model.
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import OpenAI from 'openai';
import { beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { startSluice } from '../support/sluice.ts';
import { answerChat, eventOf, startUpstream } from '../support/upstream.ts';
import { dropping, later, mocksFor, openStream, rawCall, replying } from './support.ts';

const KEY = 'caller-key-5f2a81';
const CREDENTIAL = 'sk-vendor-93c7d0e1';
const auth = { authorization: `Bearer ${KEY}` };
let server, sluice, vendor, receiver;

beforeAll(async () => {
  const { mocks, upstreams } = await mocksFor({
    vendor: {
      base: '/base?version=7',
      limits: ['1000/s', '100000 tokens/s'],
      max_reply: '1MiB',
      headers: { Authorization: 'Bearer ${VENDOR_KEY}' },
    },
  });
  vendor = mocks.vendor;
  receiver = await startReceiver();
  const keys = { app: { secret: KEY }, narrow: { secret: 'narrow', upstreams: [] } };
  const config = { upstreams, keys, webhooks: { allow: [receiver.address] } };
  server = await startSluice('serve', { config, env: { VENDOR_KEY: CREDENTIAL, SLUICE_LOG_LEVEL: 'debug' } });
  sluice = server.as(KEY);
});

describe('the openai client', () => {
  const chat = { model: 'm', messages: [{ role: 'user', content: 'Hi' }] };
  const clientFor = (name) => new OpenAI({ baseURL: `${server.url}/relay/${name}/v1`, apiKey: KEY });

  test('completes a chat call and a streamed one', async () => {
    vendor.answer = answerChat;
    const { completions } = clientFor('vendor').chat;
    expect((await completions.create(chat)).choices[0].message.content).toBe('Hello there');
    const parts = [];
    for await (const { choices } of await completions.create({ ...chat, stream: true })) {
      parts.push(choices[0]?.delta.content);
    }
    expect(parts).toEqual(['Hello', ' there', undefined]);
    expect(vendor.calls.at(-1).url).toBe('/base/v1/chat/completions?version=7');
  });

  test("shows Sluice's own errors", async () => {
    await expect(clientFor('vendr').chat.completions.create(chat)).rejects.toMatchObject({
      status: 404,
      code: 'upstream_not_found',
      message: expect.stringContaining('Did you mean "vendor"?'),
    });
  });

  test('throws, with the cause, when a stream breaks', async () => {
    const source = new Promise((resolve) => {
      vendor.answer = (_, response) => {
        response.writeHead(200, { 'content-type': 'text/event-stream' }).write(eventOf({ choices: [] }));
        resolve(response);
      };
    });
    const read = async () => {
      const events = await clientFor('vendor').chat.completions.create({ ...chat, stream: true });
      for await (const _ of events) (await source).destroy();
    };
    await expect(read()).rejects.toMatchObject({ code: 'upstream_failed' });
  });

  test('needed no model runtime', () => {
    const [relay] = server.pidsOf('relay.js');
    for (const pid of [server.pid, relay])
      expect(readFileSync(`/proc/${pid}/maps`, 'utf8')).not.toContain('onnxruntime');
    expect(server.pidsOf('consumer.js')).toEqual([]);
  });
});

describe('bytes', () => {
  test.each(['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'PROPFIND'])(
    '%s arrives as it was sent',
    async (method) => {
      vendor.answer = (call, response) =>
        response.writeHead(418, { 'content-type': 'image/png' }).end(call.body);
      const body = randomBytes(300_000);
      const path = '/a%2Fb/%E2%82%AC//c.d';
      const headers = { ...auth, 'x-mine': 'yes', prefer: 'wait=50, return=minimal' };
      const reply = await rawCall(
        server,
        method,
        `/relay/vendor${path}?q=a+b%20c&q=&version=1`,
        headers,
        body,
      );
      expect(vendor.calls.at(-1)).toMatchObject({
        method,
        url: `/base${path}?q=a+b%20c&q=&version=7`,
        headers: { 'x-mine': 'yes', prefer: 'return=minimal', host: new URL(vendor.url).host },
      });
      expect(reply).toMatchObject({ status: 418, headers: { 'content-type': 'image/png' } });
      expect(reply.body.equals(body)).toBe(true);
    },
  );

  test('gzip and repeated headers survive both ways', async () => {
    const body = gzipSync('packed');
    const headers = { 'content-encoding': 'gzip', 'set-cookie': ['a=1', 'b=2'], link: ['<a>', '<b>'] };
    vendor.answer = replying(200, body, { ...headers, 'x-request-id': 'theirs' });
    const reply = await rawCall(
      server,
      'POST',
      '/relay/vendor/',
      { ...auth, 'content-encoding': 'gzip', 'x-tag': ['1', '2'] },
      body,
    );
    expect(vendor.calls.at(-1)).toMatchObject({
      body,
      headers: { 'content-encoding': 'gzip', 'x-tag': '1, 2' },
    });
    expect(reply).toMatchObject({
      body,
      headers: { ...headers, link: '<a>, <b>', 'x-request-id': 'theirs' },
    });
  });

  test('HEAD keeps its length, and 204 and 304 have no body', async () => {
    vendor.answer = replying(200, '', { 'content-length': 1234 });
    expect((await rawCall(server, 'HEAD', '/relay/vendor', auth)).headers['content-length']).toBe('1234');
    expect(vendor.calls.at(-1)).toMatchObject({ method: 'HEAD', url: '/base?version=7' });
    for (const status of [204, 304]) {
      vendor.answer = replying(status);
      expect(await sluice.get('/relay/vendor/x')).toMatchObject({ status, text: '' });
    }
  });

  test('a redirect is returned, not followed', async () => {
    const elsewhere = await startUpstream();
    vendor.answer = replying(307, '', { location: elsewhere.url });
    expect(await rawCall(server, 'GET', '/relay/vendor/x', auth)).toMatchObject({
      status: 307,
      headers: { location: elsewhere.url },
    });
    expect(elsewhere.calls).toEqual([]);
  });
});

describe('it is the same job', () => {
  test('respond-async gives a prediction to poll, and a webhook', async () => {
    vendor.answer = replying(201, 'héllo', { 'set-cookie': ['a=1', 'b=2'] });
    const { status, headers, body } = await sluice.post(
      '/relay/vendor/x',
      {},
      { ...later, 'sluice-webhook': receiver.url },
    );
    expect([status, headers.get('location')]).toEqual([202, `${server.url}/v1/predictions/${body.id}`]);
    const output = {
      status: 201,
      headers: { 'set-cookie': ['a=1', 'b=2'] },
      body: 'héllo',
      encoding: 'utf8',
    };
    const expected = { status: 'succeeded', version: expect.stringMatching(/^[\da-f]{64}$/), output };
    expect(await sluice.finished(body.id)).toMatchObject(expected);
    expect((await receiver.received(body.id)).body).toMatchObject(expected);
  });

  test('a binary reply is shown in base64', async () => {
    const bytes = randomBytes(50_000);
    vendor.answer = replying(200, bytes);
    const { output } = await sluice.finished((await sluice.get('/relay/vendor/x', later)).body.id);
    expect(output).toMatchObject({ encoding: 'base64', body: bytes.toString('base64') });
  });

  test('respond-async with a wait gives the reply itself if it comes in time', async () => {
    vendor.answer = replying(200, 'quick');
    expect(await sluice.get('/relay/vendor/x', { prefer: 'respond-async, wait=60' })).toMatchObject({
      status: 200,
      text: 'quick',
    });
  });

  test('an idempotency key sends once, whatever else the headers say', async () => {
    vendor.answer = (_, response) => response.end(String(vendor.calls.length));
    const send = (body, retry) =>
      sluice.post('/relay/vendor/pay', body, { 'idempotency-key': 'k', 'x-retry': retry });
    const replies = [...(await Promise.all([send('a', '0'), send('a', '1')])), await send('a', '2')];
    expect(replies.map(({ text }) => Number(text))).toEqual(Array(3).fill(vendor.calls.length));
    expect((await send('b', '3')).body.code).toBe('idempotency_key_reused');
  });

  test('cancelling closes the call at the upstream', async () => {
    const arrived = new Promise((resolve) => {
      vendor.answer = resolve;
    });
    const { body } = await sluice.post('/relay/vendor/slow', {}, later);
    const call = await arrived;
    expect((await sluice.post(`/v1/predictions/${body.id}/cancel`)).body.status).toBe('canceled');
    await call.closed;
  });

  test('a deadline ends a call that the upstream sits on', async () => {
    vendor.answer = () => {};
    const { status, headers } = await sluice.post('/relay/vendor/slow', {}, { 'cancel-after': '0.3' });
    expect([status, headers.get('sluice-error')]).toEqual([504, 'deadline_exceeded']);
  });
});

describe('streams', () => {
  const open = (method?) => openStream(server, vendor, '/relay/vendor/events', { headers: auth, method });

  test('each event reaches the caller before the next is written', async () => {
    const stream = await open('POST');
    stream.source.write('data: 2\n\n');
    await stream.read('data: 2\n\n');
    stream.source.end('data: 3\n\n');
    expect(await stream.read()).toBe('data: 1\n\ndata: 2\n\ndata: 3\n\n');
  });

  test('one that breaks is neither retried nor passed off as whole', async () => {
    const stream = await open('GET');
    stream.source.destroy();
    await expect(stream.read()).rejects.toThrow();
    expect(vendor.calls.at(-1)).toBe(stream.call);
  });

  test('one that passes max_reply is broken off', async () => {
    const stream = await open('POST');
    stream.source.end('x'.repeat(2 ** 20));
    await expect(stream.read()).rejects.toThrow();
  });

  test('a caller who hangs up stops the upstream', async () => {
    const stream = await open('POST');
    await stream.cancel();
    await stream.call.closed;
    expect(stream.source.writableEnded).toBe(false);
  });
});

describe('bad input', () => {
  test.each([
    ['an unknown key', 'GET', '/x', { authorization: 'Bearer no' }, 401, 'unauthorized'],
    ['a key without this upstream', 'GET', '/x', { authorization: 'Bearer narrow' }, 403, 'forbidden'],
    ['a cost above a whole limit', 'POST', '/x', { 'sluice-tokens': '100001' }, 422, 'cost_exceeds_limit'],
    ['a cost that is no number', 'POST', '/x', { 'sluice-tokens': '-1' }, 400, 'malformed_request'],
    ['TRACE', 'TRACE', '/x', {}, 405, 'method_not_allowed'],
    ['a step up', 'GET', '/../x', {}, 404, 'upstream_not_found'],
    // Node's adapter turns this one down before any route sees it.
    ['an encoded step up', 'GET', '/%2e%2e/x', {}, 400, undefined],
    ...['/..%2fx', '/%252e%252e/x', '/..%5cx', '/..;/x'].map((path) => [
      path,
      'GET',
      path,
      {},
      400,
      'malformed_request',
    ]),
  ])('%s is refused unsent', async (_, method, path, headers, status, code) => {
    const before = vendor.calls.length;
    const reply = await rawCall(server, method, `/relay/vendor${path}`, { ...auth, ...headers });
    expect([reply.status, reply.headers['sluice-error'], vendor.calls.length]).toEqual([
      status,
      code,
      before,
    ]);
  });

  test('a reply above max_reply gets an error, and blocks nothing', async () => {
    vendor.answer = replying(200, Buffer.alloc(2 ** 20 + 1));
    expect((await sluice.get('/relay/vendor/x')).body).toMatchObject({
      status: 502,
      code: 'upstream_reply_too_large',
    });
    vendor.answer = replying(200, 'x'.repeat(2 ** 20));
    expect((await sluice.get('/relay/vendor/x')).text).toHaveLength(2 ** 20);
  });

  test("an upstream cannot pass its error off as Sluice's", async () => {
    vendor.answer = replying(400, 'theirs', { 'Sluice-Error': 'queue_full' });
    const { status, text, headers } = await sluice.get('/relay/vendor/x');
    expect([status, text, headers.get('sluice-error')]).toEqual([400, 'theirs', null]);
  });
});

describe('the log', () => {
  const linesWith = (id) =>
    server
      .output()
      .split('\n')
      .filter((line) => line.includes(id))
      .map((line) => JSON.parse(line));

  test.each([{}, { 'x-request-id': 'mine-41' }])(
    'has one id on both lines of a failed call: %j',
    async (headers) => {
      vendor.answer = dropping;
      const requestId = (await sluice.post('/relay/vendor/x', {}, headers)).headers.get('x-request-id');
      expect(requestId).toMatch(headers['x-request-id'] ?? /^[\da-f]{32}$/);
      const [worker, access] = await until(() => {
        const found = ['upstream', 'ms'].map((field) => linesWith(requestId).find((line) => field in line));
        return found.every(Boolean) && found;
      });
      expect(worker).toMatchObject({
        requestId,
        code: 'outcome_unknown',
        job: expect.stringMatching(/^[\da-f]{32}$/),
      });
      expect(access).toMatchObject({ requestId, status: 502, job: worker.job });
    },
  );

  test('names the job of a streamed call', async () => {
    const headers = { ...auth, 'x-request-id': 'streamed-42' };
    (await openStream(server, vendor, '/relay/vendor/events', { headers })).source.end();
    expect((await until(() => linesWith('streamed-42')[0])).job).toMatch(/^[\da-f]{32}$/);
  });
});

describe('secrets', () => {
  test.each(['authorization', 'x-api-key', 'api-key'])(
    "a key in %s is swapped for the upstream's",
    async (name) => {
      vendor.answer = replying(200);
      const headers = {
        [name]: name === 'authorization' ? `Bearer ${KEY}` : KEY,
        cookie: 'a=1',
        'x-also': KEY,
      };
      expect((await rawCall(server, 'GET', `/relay/vendor/x?key=${KEY}`, headers)).status).toBe(200);
      const call = vendor.calls.at(-1);
      expect(call.headers.authorization).toBe(`Bearer ${CREDENTIAL}`);
      expect(JSON.stringify(call)).not.toMatch(new RegExp(`${KEY}|cookie`));
    },
  );

  test('a credential that the upstream echoes is starred out', async () => {
    const stars = '*'.repeat(CREDENTIAL.length);
    for (const [body, encoding] of [
      [CREDENTIAL, 'identity'],
      [gzipSync(CREDENTIAL), 'gzip'],
    ]) {
      vendor.answer = replying(401, body, { 'x-got': CREDENTIAL, 'content-encoding': encoding });
      const { text, headers } = await sluice.get('/relay/vendor/x');
      expect([text, headers.get('x-got')]).toEqual([stars, stars]);
    }
  });

  test('neither secret was ever written to Redis or the log', async () => {
    await sluice.finished((await sluice.get('/relay/vendor/last-call', later)).body.id);
    const journal = await until(() => {
      const files = readdirSync(server.folder, { recursive: true }).filter((file) => file.endsWith('.aof'));
      const text = files.map((file) => readFileSync(join(server.folder, file), 'latin1')).join();
      return text.includes('/last-call') && text;
    });
    for (const secret of [KEY, CREDENTIAL]) expect((journal + server.output()).includes(secret)).toBe(false);
  });
});
