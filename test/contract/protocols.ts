// One call in each of the other servers' protocols. test/protocols has their details.
import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { binaryRequest, bytesOf } from '../protocols/support.ts';
import { cosine, references, textOf, vectorOf } from '../text/support.ts';

export function protocolContract(service) {
  test('Open Inference takes a binary tensor', async () => {
    const input = { name: 'x', datatype: 'FP32', shape: [1, 2], bytes: bytesOf(Float32Array.of(1, 2)) };
    const { body, headerLength } = binaryRequest({ inputs: [input] });
    const reply = await service.app.post('/v2/models/next/infer', body, {
      'inference-header-content-length': headerLength,
    });
    expect(reply.body.outputs).toMatchObject([{ name: 'y', shape: [1, 2], data: [2, 3] }]);
  });

  test("OpenAI's client gets embeddings", async () => {
    const client = new OpenAI({ baseURL: `${service.app.url}/v1`, apiKey: 'app-key', maxRetries: 0 });
    const rows = references.minilm.slice(0, 2);
    const { data } = await client.embeddings.create({
      model: 'embed',
      input: rows.map((row) => textOf(row.case)),
    });
    for (const [index, row] of rows.entries()) {
      expect(cosine(data[index].embedding, vectorOf(row))).toBeGreaterThan(0.9999);
    }
  });

  test('a SageMaker endpoint is invoked', async () => {
    const { status, body } = await service.app.post('/endpoints/next/invocations', { x: [1] });
    expect([status, body]).toEqual([200, { y: [2] }]);
  });

  test('metrics count what the gateway refused', async () => {
    const { app, ops } = service;
    await app.get('/relay/nobody/');
    await expect
      .poll(async () => (await ops.get('/metrics')).text, { timeout: 30_000 })
      .toContain('sluice_request_errors_total{code="upstream_not_found"} 1');
  });
}
