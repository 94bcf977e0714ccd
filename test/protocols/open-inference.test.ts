import { deflateSync, gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { gather, identity, log, slow } from '../support/graphs.ts';
import { until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { binaryRequest, bytesOf, lengthPrefixed } from './support.ts';

const auth = { authorization: 'Bearer all' };
let sluice: Awaited<ReturnType<typeof startSluice>>;
let api: ReturnType<typeof sluice.as>;

beforeAll(async () => {
  sluice = await startSluice('serve', {
    graphs: { same: identity(), words: identity('string'), log: log(), gather: gather(), slow: slow(20) },
    config: {
      server: { max_body: '1MiB' },
      slices: { count: 1 },
      keys: { all: { secret: 'all' }, narrow: { secret: 'narrow', models: ['log'] } },
    },
  });
  api = sluice.as('all');
});

const floats = (shape, data) => ({ name: 'x', datatype: 'FP32', shape, data });
const infer = (model, request, headers = {}) => api.post(`/v2/models/${model}/infer`, request, headers);

async function inferBinary(model, { body, headerLength }, headers = {}) {
  const response = await fetch(`${sluice.url}/v2/models/${model}/infer`, {
    method: 'POST',
    body,
    headers: { ...auth, 'inference-header-content-length': headerLength, ...headers },
  });
  const whole = Buffer.from(await response.arrayBuffer());
  const end = Number(response.headers.get('inference-header-content-length') ?? whole.length);
  return {
    status: response.status,
    json: JSON.parse(`${whole.subarray(0, end)}`),
    bytes: whole.subarray(end),
  };
}

describe('infer', () => {
  test('takes flat or nested JSON, replies flat, and echoes the id', async () => {
    for (const data of [
      [1, 2, 3, 0.1],
      [
        [1, 2],
        [3, 0.1],
      ],
    ]) {
      expect((await infer('same', { id: 'é1', inputs: [floats([2, 2], data)] })).body).toEqual({
        model_name: 'same',
        model_version: '1',
        id: 'é1',
        outputs: [{ name: 'y', datatype: 'FP32', shape: [2, 2], data: [1, 2, 3, 0.1] }],
      });
    }
  });

  test('spells out non-finite values', async () => {
    const { body } = await infer('log', { inputs: [floats([1, 2], [0, -1])] });
    expect(body.outputs[0].data).toEqual(['-Infinity', 'NaN']);
  });

  test.each([
    ['identity', (body) => body],
    ['gzip', gzipSync],
    ['deflate', deflateSync],
  ])('carries binary tensors bit for bit under %s', async (encoding, compress) => {
    const bytes = bytesOf(Float32Array.of(-0, Number.NaN, 1e-45, 3));
    const { body, headerLength } = binaryRequest({
      id: 'ü',
      inputs: [{ ...floats([2, 2]), bytes }],
      parameters: { binary_data_output: true },
    });
    const reply = await inferBinary(
      'same',
      { body: compress(body), headerLength },
      { 'content-encoding': encoding },
    );
    expect(reply.json.outputs[0].parameters).toEqual({ binary_data_size: 16 });
    expect(reply.bytes).toEqual(bytes);
  });

  test('takes a raw body as one row', async () => {
    const body = bytesOf(Float32Array.of(1, 2, 3));
    const reply = await inferBinary('same', { body, headerLength: '0' });
    expect([reply.json.outputs[0].shape, reply.bytes]).toEqual([[1, 3], body]);
    expect((await inferBinary('same', { body: body.subarray(1), headerLength: '0' })).status).toBe(400);
  });

  test('gives strings back exactly, or refuses them', async () => {
    const send = (bytes) =>
      inferBinary(
        'words',
        binaryRequest({ inputs: [{ name: 'x', datatype: 'BYTES', shape: [1, 2], bytes }] }),
      );
    expect((await send(lengthPrefixed('\ufeffé🌊', ''))).json.outputs[0].data).toEqual(['\ufeffé🌊', '']);
    const refused = await send(lengthPrefixed('ok', [0xff, 0xfe]));
    expect([refused.status, refused.json.error]).toEqual([400, expect.stringContaining('UTF-8')]);
  });

  test('ranks the classes of each row', async () => {
    const { body } = await infer('same', {
      inputs: [floats([2, 3], [1, 3, 2, 0.5, -1, 9])],
      outputs: [{ name: 'y', parameters: { classification: 2 } }],
    });
    expect(body.outputs[0]).toMatchObject({
      shape: [2, 2],
      data: ['3.000000:1', '2.000000:2', '9.000000:2', '0.500000:0'],
    });
  });

  test('reads the timeout in microseconds', async () => {
    const call = (timeout) =>
      infer('slow', { inputs: [floats([4, 1], [1, 2, 3, 4])], parameters: { timeout, priority: 2 } });
    const late = await call(1000);
    expect([late.status, late.headers.get('sluice-error')]).toEqual([504, 'deadline_exceeded']);
    expect((await call(60e6)).body.outputs[0].data).toEqual([1, 2, 3, 4]);
  });

  test('maps priority 1 to high and larger numbers to low', async () => {
    for (const [priority, lane] of [
      [0, 'high'],
      [1, 'high'],
      [2, 'low'],
    ]) {
      const request = { inputs: [floats([1, 1], [1])], parameters: { priority } };
      const { headers } = await infer('same', request, { 'idempotency-key': `priority-${priority}` });
      expect((await api.get(`/v1/predictions/${headers.get('x-request-id')}`)).body.priority).toBe(lane);
    }
  });

  test('serves version 1 and its own hash, and no other', async () => {
    const { data } = (await api.get('/v1/models')).body;
    const hashOf = (model) => data.find(({ name }) => name === model).version;
    const statuses = ['1', hashOf('same'), '2', hashOf('log')].map(
      async (version) => (await infer(`same/versions/${version}`, { inputs: [floats([1, 1], [1])] })).status,
    );
    expect(await Promise.all(statuses)).toEqual([200, 200, 404, 404]);
  });

  const one = floats([1, 1], [1]);
  test.each([
    ['4 values for the shape [2, 2]', { inputs: [floats([2, 2], [1, 2, 3])] }],
    ['got the shape [1, 2]', { inputs: [floats([2, 1], [[1, 2]])] }],
    ['expected float32', { inputs: [{ ...one, datatype: 'INT32' }] }],
    ['"BF16"', { inputs: [{ ...one, datatype: 'BF16' }] }],
    ['each input once', { inputs: [one, one] }],
    ['Did you mean "y"', { inputs: [one], outputs: [{ name: 'z' }] }],
    ['asked for twice', { inputs: [one], outputs: [{ name: 'y' }, { name: 'y' }] }],
    ['keeps no state', { inputs: [one], parameters: { sequence_id: 7 } }],
    ['shared memory', { inputs: [one], outputs: [{ name: 'y', parameters: { shared_memory_region: 'a' } }] }],
  ])('refuses with "%s"', async (reason, request) => {
    const { status, body } = await infer('same', request);
    expect([status, body]).toEqual([400, { error: expect.stringContaining(reason) }]);
  });

  test('blames the caller for an input that fails inside the model', async () => {
    const { status } = await infer('gather', { inputs: [{ ...floats([1, 1], [99]), datatype: 'INT64' }] });
    expect(status).toBe(400);
  });
});

describe('the other routes', () => {
  test('describe a model, with the batch dimension in metadata but not in configuration', async () => {
    expect((await api.get('/v2/models/gather')).body).toMatchObject({
      versions: ['1'],
      inputs: [{ name: 'x', datatype: 'INT64', shape: [-1, 1] }],
    });
    const { body } = await api.get('/v2/models/gather/versions/1/config');
    expect(body.input).toMatchObject([{ name: 'x', data_type: 'TYPE_INT64', dims: [1] }]);
    expect(body.max_batch_size).toBeGreaterThan(1);
  });

  test('count calls and rows', async () => {
    const read = async () => (await api.get('/v2/models/words/stats')).body.model_stats[0];
    const before = await until(async () => (await read()).inference_count > 0 && read());
    await infer('words', {
      inputs: [{ name: 'x', datatype: 'BYTES', shape: [3, 1], data: ['a', 'b', 'c'] }],
    });
    await until(async () => (await read()).inference_count === before.inference_count + 3);
    await until(async () => (await read()).inference_stats.queue.count === 2);
    expect((await read()).inference_stats.success.ns).toSatisfy((ns) => Number.isInteger(ns) && ns > 0);
  });

  test('show a key only its own models, and health to anyone', async () => {
    const narrow = sluice.as('narrow');
    expect((await narrow.post('/v2/repository/index')).body).toEqual([
      { name: 'log', version: '1', state: 'READY', reason: '' },
    ]);
    expect((await narrow.get('/v2/models/stats')).body.model_stats).toMatchObject([{ name: 'log' }]);
    expect((await narrow.get('/v2/models/log/ready')).status).toBe(200);
    expect((await narrow.get('/v2/models/same/ready')).status).toBe(403);
    expect((await sluice.get('/v2')).body).toEqual({ error: expect.stringContaining('API key') });
    expect((await sluice.get('/v2/health/ready')).status).toBe(200);
  });

  test('refuse what is not served in the same error shape', async () => {
    for (const path of ['/v2/repository/models/same/unload', '/v2/systemsharedmemory/unregister']) {
      const { status, body } = await api.post(path);
      expect([status, body]).toEqual([404, { error: expect.any(String) }]);
    }
  });
});
