import { beforeAll, expect, test } from 'vitest';
import { plus } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startReceiver, webhookSecret } from '../support/receiver.ts';
import { startSluice } from '../support/sluice.ts';
import { controls, counted, ENDLESS, EVENTS, errorIn, listen, outputsOf, scripted } from './support.ts';

const KEY = { authorization: 'Bearer app-secret' };
let sluice;
let app;
let receiver;
beforeAll(async () => {
  receiver = await startReceiver();
  sluice = await startSluice('serve', {
    files: { 'words.py': scripted },
    graphs: { next: plus(1) },
    config: {
      slices: { count: 1 },
      models: { words: { source: './words.py' }, cached: { source: './words.py', cache: '1m' } },
      webhooks: { allow: [receiver.address] },
      keys: {
        app: { secret: 'app-secret', webhook_secrets: [webhookSecret()] },
        other: { secret: 'other-secret' },
        small: { secret: 'small-secret', max_bytes: '256KiB' },
      },
    },
  });
  app = sluice.as('app-secret');
});

const call = (input, headers) => listen(`${sluice.url}/predictions/words`, { ...KEY, ...headers }, input);

test('chunks come as they are yielded, and a poll and a webhook get them all', async () => {
  const { gate, open } = controls();
  const chunks = [' a', 'two\n\nlines ', '', { n: 1 }, '🌊'];
  const steps = [chunks[0], gate, ...chunks.slice(1)];
  const { body } = await app.create('words', { steps }, {}, { webhook: receiver.url });
  const reader = await listen(body.urls.stream);
  expect(await reader.take(1)).toEqual([{ event: 'output', id: '1', data: ' a' }]);
  open();
  const rest = await reader.take();
  expect(outputsOf(rest)).toEqual(['two\n\nlines ', '', '{"n":1}', '🌊']);
  expect(rest.at(-1)).toEqual({ event: 'done', id: '6', data: '{}' });
  expect((await app.finished(body.id)).output).toEqual(chunks);
  expect((await receiver.received(body.id)).body.output).toEqual(chunks);
  expect((await app.predict('words', { steps })).body).toEqual(chunks);
});

test('a reader resumes after any event, and after the end', async () => {
  const { body } = await app.create('words', { steps: [{ count: 8 }] }, { prefer: 'wait' });
  for (let after = 0; after <= 9; after++) {
    const events = await (await listen(body.urls.stream, { 'last-event-id': String(after) })).take();
    expect(outputsOf(events)).toEqual(counted(8).slice(after));
    expect(events.at(-1)).toMatchObject({ event: 'done', id: '9' });
  }
  expect((await listen(body.urls.stream, { 'last-event-id': 'x' })).response.status).toBe(422);
});

test.each([
  ['application/json, text/event-stream', 'json'],
  ['text/event-stream;q=0', 'json'],
  ['application/json;q=0.5, Text/Event-Stream', 'event-stream'],
])('Accept: %s gets %s', async (accept, type) => {
  expect((await app.predict('words', { steps: [] }, { accept })).headers.get('content-type')).toContain(type);
});

test("a stream takes its own token or its owner's key", async () => {
  const { body } = await app.create('words', { steps: [] });
  const path = `/v1/predictions/${body.id}/stream`;
  expect((await app.get(path)).text).toContain('event: done');
  expect((await sluice.get(path)).status).toBe(401);
  expect((await sluice.get(`${path}?token=${'0'.repeat(32)}`)).status).toBe(401);
  expect((await sluice.as('other-secret').get(path)).status).toBe(404);
});

test('an exception is a status before the first chunk, and an event after it', async () => {
  const early = await app.predict('words', { steps: [{ raise: 'no' }] }, EVENTS);
  expect([early.status, early.body.code]).toEqual([422, 'model_rejected_input']);
  const events = await (await call({ steps: ['a', { raise: 'dry river' }] })).take();
  expect(events.map(({ event }) => event)).toEqual(['output', 'error', 'done']);
  expect(errorIn(events).detail).toContain('ValueError: dry river');
});

test('cancelling or hanging up closes the generator, in an engine that lives on', async () => {
  const [canceled, abandoned] = [controls(), controls()];
  const { body } = await app.create('words', { steps: [ENDLESS], log: canceled.log });
  const reader = await listen(body.urls.stream);
  await reader.take(1);
  await app.post(`/v1/predictions/${body.id}/cancel`);
  expect((await reader.take()).at(-1)).toMatchObject({ event: 'done', data: '{"reason":"canceled"}' });
  await until(canceled.isClosed);

  const caller = await call({ steps: [ENDLESS], log: abandoned.log });
  await caller.take(1);
  caller.hangUp();
  await until(abandoned.isClosed);
  expect(abandoned.pids()).toEqual(canceled.pids());
});

test('a plain call resumes under its idempotency key, and is refused without one', async () => {
  const { log, pids } = controls();
  const [input, key] = [{ steps: [{ count: 4 }], log }, { 'idempotency-key': 'once' }];
  await (await call(input, key)).take(1);
  expect(outputsOf(await (await call(input, { ...key, 'last-event-id': '2' })).take())).toEqual(['2', '3']);
  expect((await call(input, { 'last-event-id': '2' })).response.status).toBe(422);
  expect(pids()).toHaveLength(1);
});

test("a stream that outgrows its key's bytes is stopped, and says so", async () => {
  const steps = [{ ...ENDLESS, width: 20_000 }];
  const { body } = await sluice.as('small-secret').create('words', { steps });
  const events = await (await listen(body.urls.stream)).take();
  expect(errorIn(events)).toMatchObject({
    code: 'result_too_large',
    detail: expect.stringContaining('keys.small.max_bytes'),
  });
  expect(outputsOf(events).join('').length).toBeLessThan(256 * 1024);
  const next = await sluice.as('small-secret').create('words', { steps: [], ballast: 'x'.repeat(200_000) });
  expect(next.body.code).toBe('queue_full');
});

test('a cached result streams the same, and any other model gives one chunk', async () => {
  const eventsOf = async (model, input) =>
    (await listen(`${sluice.url}/predictions/${model}`, KEY, input)).take();
  const input = { steps: ['a', [1, 2]] };
  expect((await app.predict('cached', input)).body).toEqual(input.steps);
  expect(outputsOf(await eventsOf('cached', input))).toEqual(['a', '[1,2]']);
  expect(outputsOf(await eventsOf('next', { x: [1, 2] }))).toEqual(['{"y":[2,3]}']);
});
