import { gzipSync } from 'node:zlib';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { webhookSecret } from '../support/receiver.ts';
import { sendJson } from '../support/upstream.ts';

export function relayContract(service) {
  /** Resolves once the first event has reached the caller, while the upstream's reply is still open. */
  async function openStream() {
    const { app, upstream } = service;
    let source;
    upstream.answer = (_, response) => {
      source = response.writeHead(200, { 'content-type': 'text/event-stream' });
      source.write('data: one\n\n');
    };
    const headers = { authorization: 'Bearer app-key' };
    const { body } = await fetch(`${app.url}/relay/vendor/chat`, { method: 'POST', headers, body: '{}' });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    expect((await reader.read()).value).toBe('data: one\n\n');
    return { source, reader };
  }

  test("a relayed call carries our credentials, and gets the upstream's own reply", async () => {
    const { app, upstream } = service;
    upstream.answer = (_, response) => sendJson(response, 418, { tea: true }, { 'x-vendor': 'yes' });
    const { status, headers, body } = await app.post('/relay/vendor/pot?size=2', { leaves: 1 });
    expect([status, headers.get('x-vendor'), body]).toEqual([418, 'yes', { tea: true }]);
    const call = upstream.calls.at(-1);
    expect([call.url, call.headers.authorization, String(call.body)]).toEqual([
      '/pot?size=2',
      'Bearer vendor-key',
      '{"leaves":1}',
    ]);
  });

  test('a compressed reply is compressed only once', async () => {
    const { app, upstream } = service;
    upstream.answer = (_, response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('plain'));
    expect((await app.get('/relay/vendor/file')).text).toBe('plain');
  });

  test('a stream is passed on as it comes', async () => {
    const { source, reader } = await openStream();
    source.write('data: two\n\n');
    expect((await reader.read()).value).toBe('data: two\n\n');
    source.end();
    expect((await reader.read()).done).toBe(true);
  });

  test('a stream that breaks ends with an error event', async () => {
    const { source, reader } = await openStream();
    source.destroy();
    expect((await reader.read()).value).toContain('event: error');
    await reader.cancel().catch(() => {});
  });

  test('a relayed call can be polled', async () => {
    const { app, upstream } = service;
    upstream.answer = (_, response) => sendJson(response, 200, { later: true });
    const { status, body } = await app.post('/relay/vendor/slow', {}, { prefer: 'respond-async' });
    expect([status, (await app.finished(body.id)).output.status]).toEqual([202, 200]);
  });

  test('a key is held to its models and its budget, and reads what it has used', async () => {
    const team = service.gateway.as('team-key');
    service.upstream.answer = (_, response) => sendJson(response, 200, { usage: { total_tokens: 60 } });
    const statuses = [];
    for (const model of ['big', 'small', 'small', 'small']) {
      const body = new FormData();
      body.set('model', model);
      body.set('file', new Blob(['RIFF']), 'speech.wav');
      statuses.push(
        (await team.call('POST', '/relay/vendor/transcriptions', undefined, {}, { body })).status,
      );
    }
    expect(statuses).toEqual([403, 200, 200, 429]);
    expect((await team.get('/v1/usage')).body).toMatchObject({
      results: [{ key: 'team', model: 'small', calls: 2, total_tokens: 120 }],
      limits: [{ used: 120 }],
    });
  });

  test('a webhook is signed, for a result and for a cancellation', async () => {
    const { app, receiver } = service;
    const create = async (model) =>
      (await app.create(model, { x: [1] }, {}, { webhook: receiver.url })).body.id;
    const ids = [await create('next'), await create('parked')];
    await app.post(`/v1/predictions/${ids[1]}/cancel`);
    const deliveries = await Promise.all(ids.map((id) => receiver.received(id)));
    expect(
      deliveries.map(({ text, headers }) => new Webhook(webhookSecret()).verify(text, headers)),
    ).toMatchObject([{ status: 'succeeded', output: { y: [2] } }, { status: 'canceled' }]);
  });
}
