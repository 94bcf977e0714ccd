// The parts of the protocols that lean on a runtime's own Web APIs, under workerd.
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { dataUri } from '../image/support.ts';
import { plus } from '../support/graphs.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { startWorkerd } from '../support/workerd.ts';
import { binaryRequest, bytesOf, formOf } from './support.ts';

let edge;

beforeAll(async () => {
  const redis = await startRedis();
  const host = await startSluice('worker', {
    redis,
    files: { 'echo.py': 'def predict(inputs):\n    return inputs\n' },
    graphs: { next: plus(1) },
    config: { slices: { count: 1 }, models: { echo: { source: './echo.py' } } },
  });
  edge = await startWorkerd({ redis, vars: { SLUICE_SERVER_ALLOW_ANONYMOUS: true } });
  await host.until(async () => (await edge.get('/v2/models/echo/ready')).status === 200);
});

test('a compressed binary tensor is inferred', async () => {
  const x = { name: 'x', datatype: 'FP32', shape: [1, 2], bytes: bytesOf(Float32Array.of(1, 2)) };
  const { body, headerLength } = binaryRequest({ inputs: [x] });
  const headers = { 'inference-header-content-length': headerLength, 'content-encoding': 'gzip' };
  const reply = await edge.post('/v2/models/next/infer', gzipSync(body), headers);
  expect(reply.body.outputs[0].data).toEqual([2, 3]);
});

test('an upload reaches a model', async () => {
  const content = Buffer.from([0, 255, 128]);
  const { body: file } = await edge.post('/v1/files', ...(await formOf({ content: new Blob([content]) })));
  expect((await edge.predict('echo', { file: file.urls.get })).body).toEqual({ file: dataUri(content) });
});

test('a declared charset is read', async () => {
  const headers = { 'content-type': 'text/plain; charset=windows-1252' };
  expect((await edge.predict('echo', Buffer.from([0x80, 0xe9]), headers)).body).toBe('€é');
});
