// One `sluice serve` with no keys: right answers, and clear refusals.
import { request } from 'node:http';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import { centring, gather, identity, log, plus, positiveRows } from '../support/graphs.ts';
import { inParallel, range } from '../support/loops.ts';
import { startSluice } from '../support/sluice.ts';

let sluice;
beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, server: { max_body: '1MiB' }, models: { same: { max_batch: 32 } } },
    graphs: {
      same: identity('float32', ['batch', 2]),
      one: plus(1),
      two: plus(2),
      gather: gather(),
      log: log(),
      centring: centring(),
      positive: positiveRows(),
      broken: plus(1).subarray(0, 40),
    },
  });
});

const statusOf = async (name) =>
  (await sluice.get('/v1/status')).body.models.find((model) => model.name === name);

describe('answers', () => {
  it('gives each of 500 simultaneous callers its own rows', async () => {
    const inputs = range(500).map((n) => range(1 + (n % 5)).map((row) => [n, row]));
    const replies = await inParallel(500, 100, (n) => sluice.predict('same', { x: inputs[n] }));
    expect(replies.map(({ body }) => body.y)).toEqual(inputs);
  });

  it('splits a request above the batch limit and joins it again', async () => {
    const x = range(1000).map((row) => [row, -row - 1]);
    expect((await sluice.predict('same', { x })).body).toEqual({ y: x });
  });

  it('leaves the batch dimension out of the reply when the caller did', async () => {
    expect((await sluice.predict('same', { x: [1, 2] })).body).toEqual({ y: [1, 2] });
  });

  it('never mixes models or shapes, and names the version that ran', async () => {
    const versions = Object.fromEntries(
      (await sluice.get('/v1/models')).body.data.map((m) => [m.name, m.version]),
    );
    await inParallel(200, 50, async (n) => {
      const [model, amount] = n % 2 ? ['one', 1] : ['two', 2];
      const row = range(1 + (n % 3)).map(() => n);
      const { body } = await sluice.create(model, { x: [row] }, { prefer: 'wait' });
      expect(body).toMatchObject({ output: { y: [row.map((x) => x + amount)] }, version: versions[model] });
    });
    expect(versions.one).toMatch(/^[0-9a-f]{64}$/);
    expect(versions.one).not.toBe(versions.two);
  });

  it('fails a bad input alone', async () => {
    const replies = await Promise.all(
      range(32).map((n) => sluice.predict('gather', { x: [n === 17 ? 99 : n % 10] })),
    );
    const [bad] = replies.splice(17, 1);
    expect(bad).toMatchObject({
      status: 422,
      body: { code: 'model_rejected_input', detail: expect.stringContaining('99') },
    });
    expect(replies.map(({ body }) => body.y[0])).toEqual(
      range(32)
        .filter((n) => n !== 17)
        .map((n) => (n % 10) * 10),
    );
  });

  it('spells out non-finite values, waited for or polled', async () => {
    const [input, output] = [{ x: [0, -1, 'Infinity'] }, { y: ['-Infinity', 'NaN', 'Infinity'] }];
    expect((await sluice.predict('log', input)).body).toEqual(output);
    expect((await sluice.finished((await sluice.create('log', input)).body.id)).output).toEqual(output);
  });

  it('runs a model unbatched when rows affect each other, and says why', async () => {
    expect((await statusOf('centring')).unbatched_because).toMatch(
      /changed when other inputs shared the batch/,
    );
    const replies = await Promise.all(
      range(20).map((n) => sluice.predict('centring', { x: [[n], [n + 2]] })),
    );
    for (const { body } of replies) expect(body).toEqual({ y: [[-1], [1]] });
  });

  it('runs a model unbatched when its rows out are not its rows in', async () => {
    expect((await statusOf('positive')).max_batch).toBe(1);
    const replies = await Promise.all(
      [
        [[1], [2]],
        [[-1], [-2]],
      ].map((x) => sluice.predict('positive', { x })),
    );
    expect(replies.map(({ body }) => body.y)).toEqual([[[1], [2]], []]);
  });

  it('reads JSON whatever it is labelled, and compressed', async () => {
    const json = '{"x":[1,2]}';
    const replies = await Promise.all([
      sluice.predict('same', json),
      sluice.predict('same', json, { 'content-type': 'application/x-www-form-urlencoded' }),
      sluice.call('PUT', '/predictions/same', gzipSync(json), { 'content-encoding': 'gzip' }),
    ]);
    for (const { body } of replies) expect(body).toEqual({ y: [1, 2] });
  });

  it("lists an example that works, with each model's signature", async () => {
    const same = (await sluice.get('/v1/models')).body.data.find(({ name }) => name === 'same');
    expect(same.signature.inputs).toEqual([{ name: 'x', type: 'float32', shape: ['batch', 2] }]);
    expect((await sluice.predict('same', same.example)).body).toEqual({ y: same.example.x });
  });
});

describe('refusals', () => {
  it.each([
    ['same', '{"x": [1,', 400, /not valid JSON/],
    ['sane', { x: [1, 2] }, 404, /Did you mean "same"/],
    ['same', { z: [1, 2] }, 422, /input\.z: .*Did you mean "x"/],
    ['same', {}, 422, /input\.x: expected float32 of shape \[batch, 2\], got nothing/],
    ['same', { x: [1, 2, 3] }, 422, /expected float32 of shape \[batch, 2\], got float32 of shape \[3\]/],
    ['same', { x: [[1, 2], [3]] }, 422, /input\.x\[1\]: expected a list of 2.*got a list of 1/],
    ['same', { x: [1, 'two'] }, 422, /input\.x\[1\]: expected a number.*got the string "two"/],
    ['same', `{"x":${'['.repeat(100_000)}`, 400, /deeper than 64/],
    ['same', ' '.repeat(1_100_000), 413, /at most 1 MiB \(server\.max_body\)/],
    ['broken', { x: [1] }, 503, /"broken" cannot serve: .*(cut|valid|pars)/i],
  ])('refuses call %# before queueing it', async (model, input, status, detail) => {
    const reply = await sluice.predict(model, input);
    expect(reply.body).toMatchObject({
      status,
      detail: expect.stringMatching(detail),
      message: reply.body.detail,
    });
    expect([reply.status, reply.headers.get('content-type')]).toEqual([status, 'application/problem+json']);
    if (typeof input === 'string') return;
    expect((await sluice.create(model, input)).body.detail).toMatch(detail);
  });

  it.each([
    [{ input: {} }, 'model'],
    [{ model: 'same' }, 'input'],
    [{ model: 'same', input: { x: [1, 2] }, priority: 'urgent' }, 'priority'],
  ])('names the field at fault in %j', async (body, field) => {
    expect((await sluice.post('/v1/predictions', body)).body).toMatchObject({ status: 422, field });
  });

  it('refuses a body that inflates past the bound', async () => {
    const reply = await sluice.predict('same', gzipSync(Buffer.alloc(50e6)), { 'content-encoding': 'gzip' });
    expect(reply.body.code).toBe('body_too_large');
  });

  it('reports the model that cannot load, and stays ready for the others', async () => {
    expect(await statusOf('broken')).toMatchObject({
      state: 'failed',
      error: expect.stringContaining('broken.onnx'),
    });
    expect((await sluice.get('/readyz')).status).toBe(200);
  });

  it.each([
    [{ host: 'rebound.example' }, 403],
    [{ origin: 'https://page.example' }, 403],
    [{ 'sec-fetch-site': 'cross-site' }, 403],
    [{ host: 'localhost:8080', origin: 'http://localhost:8080' }, 200],
  ])('with no keys, answers %j with %i', async (headers, status) => {
    const response = await new Promise((resolve) =>
      request(`${sluice.url}/v1/models`, { headers }, resolve).end(),
    );
    expect(response.resume().statusCode).toBe(status);
  });
});
