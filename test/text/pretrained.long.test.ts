// Real pretrained models behind `sluice serve`, against what Python made of the same texts.
import { beforeAll, expect, test } from 'vitest';
import { loadTokenizer } from '../../workers/models/tasks/text/tokenizer.ts';
import { downloaded, exported, MINILM } from '../support/hub.ts';
import { startSluice } from '../support/sluice.ts';
import { cosine, expectPythonIds, largestGap, references, textOf, vectorOf } from './support.ts';

let sluice;
let models;
beforeAll(async () => {
  models = {
    rerank: { source: await exported('cross-encoder/ms-marco-MiniLM-L6-v2') },
    sentiment: { source: await exported('distilbert/distilbert-base-uncased-finetuned-sst-2-english') },
    multilingual: { source: await exported('sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2') },
    int8: { source: MINILM, file: 'onnx/model_quantized.onnx' },
    mistaken: {
      source: `${await exported('cross-encoder/ms-marco-MiniLM-L6-v2')}/model.onnx`,
      task: 'embedding',
    },
  };
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, server: { max_wait: '5m' }, models },
  });
});

const statusOf = async (model) =>
  (await sluice.get('/v1/status')).body.models.find(({ name }) => name === model);

test("a reranker's scores are within 0.001 of CrossEncoder's", async () => {
  for (const { query, cases, scores } of references.rankings) {
    const input = { query: typeof query === 'string' ? query : textOf(query), documents: cases.map(textOf) };
    const { body, headers } = await sluice.predict('rerank', input);
    expect(body).toEqual(body.toSorted((a, b) => b.score - a.score));
    const inOrderGiven = body.toSorted((a, b) => a.index - b.index).map(({ score }) => score);
    expect(largestGap(scores, inOrderGiven)).toBeLessThan(1e-3);
    expect(headers.get('sluice-truncated')).toBe('true');
  }
  expect((await statusOf('rerank')).max_batch).toBeGreaterThan(1);
});

test("a classifier's labels are those of transformers, with scores within 0.0001", async () => {
  const rows = references.classifications;
  const { body } = await sluice.predict('sentiment', { text: rows.map((row) => textOf(row.case)) });
  const all = (lists, key) => lists.flat().map((entry) => entry[key]);
  const expected = rows.map(({ labels }) => labels);
  expect(all(body, 'label')).toEqual(all(expected, 'label'));
  expect(largestGap(all(expected, 'score'), all(body, 'score'))).toBeLessThan(1e-4);
  expect((await statusOf('sentiment')).max_batch).toBeGreaterThan(1);
});

test('a multilingual SentencePiece model gives the ids and vectors of sentence-transformers', async () => {
  const rows = references.multilingual;
  expectPythonIds(await loadTokenizer([models.multilingual.source]), rows, 128);
  const { body } = await sluice.predict('multilingual', { text: rows.map((row) => textOf(row.case)) });
  expect(Math.min(...rows.map((row, index) => cosine(vectorOf(row), body[index])))).toBeGreaterThan(0.9999);
});

test("a byte-level BPE tokenizer gives Python's ids", async () => {
  const folder = await downloaded('FacebookAI/roberta-base', ['tokenizer.json']);
  expectPythonIds(await loadTokenizer([folder]), references.roberta, 128);
});

test('an int8 encoder, whose scales depend on the batch, runs unbatched and says why', async () => {
  const texts = references.minilm.map((row) => textOf(row.case));
  const together = (await sluice.predict('int8', { text: texts })).body;
  for (const [index, text] of texts.entries()) {
    expect((await sluice.predict('int8', { text })).body).toEqual(together[index]);
  }
  expect(await statusOf('int8')).toMatchObject({
    max_batch: 1,
    unbatched_because: 'embedding changed when other inputs shared the batch',
  });
});

test('a model given the wrong task fails with the reason, while the others serve', async () => {
  const { status, body } = await sluice.predict('mistaken', { text: 'Hello' });
  expect([status, body.detail]).toEqual([
    503,
    expect.stringContaining('needs the output "last_hidden_state"'),
  ]);
  expect((await sluice.predict('sentiment', { text: 'Lovely' })).body[0].label).toBe('POSITIVE');
});
