import { request } from 'node:http';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { until } from '../support/processes.ts';

const wait = { prefer: 'wait' };
const cancel = (client, id) => client.post(`/v1/predictions/${id}/cancel`);

export function predictionContract(service) {
  test('a prediction is created, polled and listed', async () => {
    const { app } = service;
    const { status, headers, body } = await app.create('next', { x: [1, 2] });
    expect([status, body.status, body.priority]).toEqual([201, 'starting', 'low']);
    expect(headers.get('location')).toBe(`${app.url}/v1/predictions/${body.id}`);
    expect(await app.finished(body.id)).toMatchObject({ input: { x: [1, 2] }, output: { y: [2, 3] } });
    const [newest] = (await app.get('/v1/predictions')).body.results;
    expect(newest).toMatchObject({ id: body.id, status: 'succeeded' });
  });

  test('a wait gives the result, or the unfinished prediction', async () => {
    const { app } = service;
    const done = await app.create('next', { x: [[1], [2]] }, wait);
    expect(done.body).toMatchObject({ status: 'succeeded', output: { y: [[2], [3]] }, priority: 'high' });
    const { status, body } = await app.create('parked', { x: [1] }, { prefer: 'wait=0.2' });
    expect([status, body.status, body.queue_position]).toEqual([201, 'starting', 0]);
    await cancel(app, body.id);
  });

  test('a cancellation ends a long poll, and leaves a finished prediction alone', async () => {
    const { app } = service;
    const { id } = (await app.create('parked', { x: [1] })).body;
    const polled = app.finished(id);
    expect((await cancel(app, id)).body.status).toBe('canceled');
    expect((await polled).status).toBe('canceled');
    const done = (await app.create('next', { x: [1] }, wait)).body;
    expect((await cancel(app, done.id)).body).toMatchObject({ status: 'succeeded', output: { y: [2] } });
  });

  test('simultaneous plain calls each get their own answer', async () => {
    const xs = Array.from({ length: 48 }, (_, x) => x);
    const replies = await Promise.all(xs.map((x) => service.app.predict('next', { x: [x] })));
    expect(replies.map(({ body }) => body)).toEqual(xs.map((x) => ({ y: [x + 1] })));
  });

  test('a compressed body is read', async () => {
    const headers = { 'content-encoding': 'gzip', 'content-type': 'application/json' };
    expect((await service.app.predict('next', gzipSync('{"x":[8]}'), headers)).body).toEqual({ y: [9] });
  });

  test('a result too large for a message arrives whole, by a wait and by a poll', async () => {
    const { app } = service;
    const x = Array.from({ length: 150_000 }, (_, index) => index);
    const expected = JSON.stringify({ y: x });
    expect((await app.predict('echo', { x })).text === expected).toBe(true);
    const { output } = await app.finished((await app.create('echo', { x })).body.id);
    expect(JSON.stringify(output) === expected).toBe(true);
  });

  test.each([
    ['malformed JSON', 'next', '{"x": [1', 400, 'malformed_request'],
    ['an unknown model', 'nxet', '{"x": [1]}', 404, 'model_not_found'],
    ['a wrong name', 'next', '{"z": [1]}', 422, 'invalid_input'],
    ['a ragged array', 'next', '{"x": [[1], [1, 2]]}', 422, 'invalid_input'],
    ['an input that fails in the model', 'lookup', '{"x": [99]}', 422, 'model_rejected_input'],
    ['an oversized body', 'next', ' '.repeat(8 * 1024 * 1024 + 1), 413, 'body_too_large'],
  ])('%s is refused with problem details', async (_, model, text, status, code) => {
    const reply = await service.app.predict(model, text, { 'content-type': 'application/json' });
    expect(reply.headers.get('content-type')).toBe('application/problem+json');
    expect([reply.status, reply.body.code]).toEqual([status, code]);
  });

  test('a key is needed, and reaches only its own models and predictions', async () => {
    const { gateway, app, other } = service;
    const { id } = (await app.create('next', { x: [1] })).body;
    const replies = await Promise.all([
      gateway.create('next', { x: [1] }),
      gateway.as('guess').create('next', { x: [1] }),
      other.create('echo', { x: [1] }),
      other.get('/v1/status'),
      other.get(`/v1/predictions/${id}`),
      cancel(other, id),
    ]);
    expect(replies.map(({ status }) => status)).toEqual([401, 401, 403, 403, 404, 404]);
    expect((await other.get('/v1/predictions')).body.results).toEqual([]);
  });

  test('one Idempotency-Key is one prediction, even in flight, and for one body', async () => {
    const send = (x) => service.app.create('next', { x: [x] }, { ...wait, 'idempotency-key': 'order-1' });
    const replies = await Promise.all([1, 1, 1, 1].map(send));
    expect(new Set(replies.map(({ body }) => body.id)).size).toBe(1);
    expect(replies.map(({ body }) => body.output)).toEqual(replies.map(() => ({ y: [2] })));
    expect((await send(2)).body.code).toBe('idempotency_key_reused');
  });

  test('a deadline ends a wait with no worker', async () => {
    const deadline = { 'cancel-after': '0.2' };
    const [created, plain] = await Promise.all([
      service.app.create('parked', { x: [1] }, { ...wait, ...deadline }),
      service.app.predict('parked', { x: [1] }, deadline),
    ]);
    expect(created.body).toMatchObject({ status: 'failed', code: 'deadline_exceeded', started_at: null });
    expect([plain.status, plain.body.code]).toEqual([504, 'deadline_exceeded']);
  });

  test("a burst is scheduled at its key's rate, and refused only past max_delay", async () => {
    const replies = await Promise.all([1, 2, 3, 4].map((x) => service.paced.create('next', { x: [x] })));
    const starts = replies.flatMap(({ body }) => Date.parse(body.scheduled_at) || []).sort();
    expect(starts.map((start) => Math.round((start - starts[0]) / 1000))).toEqual([0, 30, 60]);
    const refused = replies.find(({ status }) => status !== 201);
    expect([refused.status, refused.body.code]).toEqual([429, 'rate_limited']);
    expect(Number(refused.headers.get('retry-after'))).toBeGreaterThan(0);
  });

  test('hanging up withdraws a plain call, and keeps a prediction', async () => {
    const { app, statusOf } = service;
    const queued = (count) => until(async () => (await statusOf('parked')).queued === count, count, 30_000);
    const headers = { ...wait, authorization: 'Bearer app-key' };
    const send = (path, body) =>
      request(app.url + path, { method: 'POST', headers, agent: false })
        .on('error', () => {})
        .end(JSON.stringify(body));
    const calls = [
      send('/predictions/parked', { x: [1] }),
      send('/v1/predictions', { model: 'parked', input: { x: [2] } }),
    ];
    await queued(2);
    // A reset, because workerd takes a plain close for a caller who has only finished sending.
    for (const { socket } of calls) socket.resetAndDestroy();
    await queued(1);
    const [kept] = (await app.get('/v1/predictions')).body.results;
    expect(kept).toMatchObject({ input: { x: [2] }, status: 'starting' });
    await cancel(app, kept.id);
  });

  test('health needs no key, and models are listed with one', async () => {
    const { gateway, app, statusOf } = service;
    for (const path of ['/healthz', '/readyz', '/readyz?workers=optional']) {
      expect((await gateway.get(path)).status, path).toBe(200);
    }
    expect((await statusOf('parked')).state).toBe('offline');
    expect((await app.get('/v1/models')).text).toContain('"lookup"');
    expect((await app.get('/nowhere')).body.code).toBe('not_found');
  });
}
