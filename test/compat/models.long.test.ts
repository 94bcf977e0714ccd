// Models that 9ea3d1b served, which now have a task or an adapted graph, keep their versions and inputs.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import '../derive/support.ts';
import { beforeAll, expect, test } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { screenVersion } from '../../workers/consumer/consumer.ts';
import { startHub } from '../sources/mock-hub.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { fixture } from '../tables/support.ts';

const sha256 = (data) => createHash('sha256').update(data).digest('hex');

/** What the release hashed for a graph with the task `tensor` and no settings. */
const releasedVersion = (name, graph) =>
  sha256(
    JSON.stringify({
      digests: { model: sha256(graph) },
      max_tokens: null,
      name,
      normalize: null,
      options: {},
      pooling: null,
      task: 'tensor',
      top_k: null,
    }),
  );

const words = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]', 'in', 'berlin'];
const BERLIN = words.indexOf('berlin');
const rows = words.flatMap((_, id) => (id === BERLIN ? [0, 9] : [9, 0]));
const tagger = writeOnnx({
  inputs: [['input_ids', 'int64', ['batch', 'tokens']]],
  outputs: [
    ['logits', 'float32', ['batch', 'tokens', 2]],
    ['pooled', 'float32', ['batch', 2]],
  ],
  weights: [{ name: 'table', shape: [words.length, 2], data: Float32Array.from(rows) }],
  nodes: [
    ['Gather', ['table', 'input_ids'], ['logits']],
    ['ReduceMax', ['logits'], ['pooled'], { axes: [1], keepdims: 0 }],
  ],
});
const untokenized = {
  'model.onnx': tagger,
  'tokenizer_config.json': '{"tokenizer_class": "BertTokenizer", "model_max_length": 32}',
  'config.json': JSON.stringify({
    architectures: ['BertForTokenClassification'],
    model_type: 'bert',
    id2label: { 0: 'O', 1: 'B-LOC' },
  }),
};
const repository = { ...untokenized, 'vocab.txt': words.join('\n') };
const [ids, logits] = [{ input_ids: [[BERLIN]] }, { logits: [[[0, 9]]], pooled: [[0, 9]] }];

let hub;
let sluice;
beforeAll(async () => {
  hub = await startHub({ 'acme/ner': repository, 'acme/bare': untokenized });
  const models = {
    ner: { source: 'acme/ner' },
    bare: { source: 'hf:acme/bare' },
    tokens: { source: 'hf:acme/ner', options: { aggregation_strategy: 'none' } },
  };
  sluice = await startSluice('serve', { config: { slices: { count: 1 }, models }, env: hub.environment });
}, 180_000);

test("a hub's tagger answers texts under a new version, and tensors under the released one too", async () => {
  const released = releasedVersion('ner', tagger);
  const { body, headers } = await sluice.predict('ner', { text: 'in Berlin' });
  expect(body).toMatchObject([{ entity_group: 'LOC', word: 'Berlin' }]);
  expect(headers.get('sluice-version')).not.toBe(released);
  expect((await sluice.predict('ner', ids)).body).toEqual(logits);

  const pinned = await sluice.post('/v1/predictions', { version: released, input: ids }, { prefer: 'wait' });
  expect(pinned.body).toMatchObject({ model: 'ner', version: released, output: logits });
  const inputs = [{ name: 'input_ids', datatype: 'INT64', shape: [1, 1], data: [BERLIN] }];
  const inferred = await sluice.post(`/v2/models/ner/versions/${released}/infer`, { inputs });
  expect(inferred.body.outputs[0].data).toEqual([0, 9]);
  // That version does not cover the tokenizer.
  expect((await sluice.predict(`ner/${released}`, { text: 'in Berlin' })).status).toBe(422);
});

test('a job that the release queued with the rest, under its version, still runs', () => {
  const screen = (version) =>
    screenVersion({ spec: { pinned: true, version } }, { version: 'new', tensorVersion: 'released' });
  expect([screen('released'), screen('other')]).toMatchObject([undefined, { state: 'failed' }]);
});

test('a tagger that the text task cannot use goes on taking tensors', async () => {
  for (const model of ['bare', `bare/${releasedVersion('bare', tagger)}`])
    expect((await sluice.predict(model, ids)).body).toEqual(logits);
  expect((await sluice.predict('bare', { text: 'in Berlin' })).status).toBe(422);
});

test("a tagger's `options` are defaults", async () => {
  expect((await sluice.predict('tokens', { text: 'in Berlin' })).body).toMatchObject([{ entity: 'B-LOC' }]);
});

test.each(['sk', 'lgb', 'seqout', 'init'])('%s keeps its version, and needs no data folder', async (name) => {
  const source = join(folderWith({ 'model.onnx': fixture(name) }), 'model.onnx');
  const model = await resolved({ source }, { name, dataDir: join(source, 'data') });
  expect([model.version, model.derived.ports]).toEqual([
    releasedVersion(name, fixture(name)),
    expect.anything(),
  ]);
});
