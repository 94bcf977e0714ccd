// Real pretrained models behind `sluice serve`, against what Python made of the same texts.
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { loadTokenizer } from '../../workers/models/tasks/text/tokenizer.ts';
import { build, filesOf, modelCalled } from '../encoders/support.ts';
import { downloaded, MINILM, madeOnce, run, torchPython } from '../support/hub.ts';
import { folderWith, root } from '../support/processes.ts';
import { redisServerPath } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { cosine, expectPythonIds, largestGap, references, textOf, vectorOf } from './support.ts';

/** By the name of its references, each repository and its limit in tokens. */
const embedders = {
  minilm: ['sentence-transformers/all-MiniLM-L6-v2', 256],
  mpnet: ['sentence-transformers/all-mpnet-base-v2', 384],
  multilingual: ['sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2', 128],
  e5: ['intfloat/e5-small-v2', 512],
};
const reviews = ['I love it', 'awful, I hate it', 'A <pad> inside, and 猫.', textOf(['passage', 4000])];

function savedClassifier() {
  const folder = join(root, '.cache/roberta-classifier');
  const script = join(root, 'test/encoders/save-classifier.py');
  return madeOnce(folder, async () => run(await torchPython(), script, folder, JSON.stringify(reviews)));
}

async function pathWithoutPython() {
  const folder = folderWith();
  const tools = execFileSync('which', ['setpriv', 'taskset'], { encoding: 'utf8' }).trim().split('\n');
  for (const tool of [...tools, await redisServerPath()]) symlinkSync(tool, join(folder, basename(tool)));
  return folder;
}

let sluice;
let models;
beforeAll(async () => {
  models = {
    ...Object.fromEntries(Object.entries(embedders).map(([name, [id]]) => [name, { source: `hf:${id}` }])),
    rerank: { source: 'hf:cross-encoder/ms-marco-MiniLM-L6-v2' },
    sentiment: { source: 'hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english' },
    roberta: { source: await savedClassifier() },
    int8: { source: MINILM, file: 'onnx/model_quantized.onnx' },
    mistaken: {
      source: await build(filesOf(modelCalled('BertForSequenceClassification'))),
      task: 'embedding',
    },
  };
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, server: { max_wait: '5m' }, models },
    env: { PATH: await pathWithoutPython() },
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

test.each(Object.entries(embedders))(
  '%s gives the ids and vectors of sentence-transformers',
  async (name, [id, limit]) => {
    const rows = references[name];
    const folder = await downloaded(id, [
      'tokenizer.json',
      'tokenizer_config.json',
      'special_tokens_map.json',
    ]);
    expectPythonIds(await loadTokenizer([folder]), rows, limit);
    const { body } = await sluice.predict(name, { text: rows.map((row) => textOf(row.case)) });
    expect(Math.min(...rows.map((row, index) => cosine(vectorOf(row), body[index])))).toBeGreaterThan(0.9999);
    expect((await statusOf(name)).unbatched_because).toBeNull();
  },
);

test("a RoBERTa classifier saved in bfloat16 shards gives transformers' labels", async () => {
  const expected = JSON.parse(readFileSync(join(models.roberta.source, 'expected.json'), 'utf8')).flat();
  const labels = (await sluice.predict('roberta', { text: reviews })).body.flat();
  expect(labels.map(({ label }) => label)).toEqual(expected.map(({ label }) => label));
  expect(largestGap(...[expected, labels].map((all) => all.map(({ score }) => score)))).toBeLessThan(1e-4);
});

test.each([
  ['minilm', ...embedders.minilm, ['vocab.txt']],
  ['mpnet', ...embedders.mpnet, ['vocab.txt']],
  ['roberta', 'FacebookAI/roberta-base', 128, ['vocab.json', 'merges.txt']],
])("%s's vocabulary alone gives Python's ids", async (name, id, limit, vocabulary) => {
  const files = ['config.json', 'tokenizer_config.json', ...vocabulary];
  const [from, to] = [await downloaded(id, files), folderWith()];
  for (const file of files) copyFileSync(join(from, file), join(to, file));
  expectPythonIds(await loadTokenizer([to]), references[name], limit);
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
