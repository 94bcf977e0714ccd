// A dozen models named on the command line, as a user would name them.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { clientOf } from '../support/client.ts';
import { plus } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { folderWith, freePort } from '../support/processes.ts';
import { runSluice } from '../support/sluice.ts';
import { startHub } from './mock-hub.ts';

let sluice;
let client;
beforeAll(async () => {
  const hub = await startHub({
    'acme/Remote': { 'model.onnx': plus(20) },
    'acme/both': { 'model.onnx': plus(0) },
  });
  const graphs = Object.fromEntries(range(10).map((n) => [`Fraud_V${n}.onnx`, plus(n)]));
  const cwd = folderWith({ ...graphs, [join('acme/both', 'model.onnx')]: plus(30) });
  const port = await freePort();
  const models = [...Object.keys(graphs), 'acme/Remote', 'acme/both'];
  sluice = await runSluice(['serve', '--port', String(port), ...models], { cwd, env: hub.environment });
  client = clientOf(`http://127.0.0.1:${port}`);
  await sluice.until(async () => (await client.get('/readyz')).status === 200);
});

const sumFrom = async (model) => (await client.predict(model, { x: [1] })).body.y;

test('owner/repo is on the hub, unless a file has that name', async () => {
  expect([await sumFrom('remote'), await sumFrom('both')]).toEqual([[21], [31]]);
});

test("a model answers to its file's own spelling, on every protocol", async () => {
  expect([await sumFrom('Fraud_V2'), await sumFrom('fraud_v2'), await sumFrom('Fraud_V2/1')]).toEqual([
    [3],
    [3],
    [3],
  ]);
  const inputs = [{ name: 'x', datatype: 'FP32', shape: [1, 1], data: [1] }];
  for (const path of ['/v2/models/Fraud_V2/infer', '/v2/models/Fraud_V2/versions/1/infer']) {
    expect((await client.post(path, { inputs })).body.outputs[0].data).toEqual([3]);
  }
  const wait = { prefer: 'wait' };
  const { body } = await client.post('/v1/predictions', { model: 'Fraud_V2', input: { x: [1] } }, wait);
  expect(body.output).toEqual({ y: [3] });
  const { version } = body;
  expect((await client.predict(`Fraud_V2/${version}`, { x: [1] })).status).toBe(200);
  expect((await client.get('/v2/models/Fraud_V2/ready')).status).toBe(200);
});

test('Node has nothing to warn of', () => expect(sluice.output()).not.toMatch(/\w+Warning/));
