import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SetupError } from '../../src/core/errors.ts';
import { externalDataOf } from '../../workers/models/external-data.ts';
import { parseCard } from '../../workers/models/sources/card.ts';
import { plus } from '../support/graphs.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { json, withExternalData } from './files.ts';

const graph = { 'model.onnx': plus(1) };
const text = (architecture, config) => ({
  ...graph,
  'tokenizer.json': '{}',
  'config.json': json({ architectures: [architecture], ...config }),
});
const image = (architecture) => ({
  ...graph,
  'preprocessor_config.json': '{}',
  'config.json': json({ architectures: [architecture] }),
});

function resolveIn(files, { source = '', handler, ...settings } = {}, options = {}) {
  const folder = folderWith(files);
  return resolved(
    { source: join(folder, source), handler: handler && join(folder, handler), ...settings },
    options,
  );
}

test.each([
  ['tensor', graph],
  ['tensor', { ...graph, 'config.json': 'not ours' }],
  ['tensor', text('BertModel'), { source: 'model.onnx' }],
  ['tensor', text('BertForTokenClassification')],
  ['tensor', text('GPT2LMHeadModel')],
  ['tensor', image('DetrForObjectDetection')],
  ['tensor', text('BertModel'), { task: 'tensor' }],
  ['embedding', text('BertModel')],
  ['embedding', { ...text('MPNetForMaskedLM'), 'modules.json': '[]' }],
  ['embedding', { ...text('BertForQuestionAnswering'), 'modules.json': '[]' }],
  ['rerank', text('BertForSequenceClassification', { id2label: { 0: 'LABEL_0' } })],
  ['text-classification', text('BertForSequenceClassification')],
  [
    'text-classification',
    text('BertForSequenceClassification', { id2label: { 0: 'stars' }, problem_type: 'regression' }),
  ],
  ['image-classification', image('ViTForImageClassification')],
  ['custom', { 'net.py': '' }, { source: 'net.py' }],
  ['custom', { ...graph, 'model.py': '' }],
  ['custom', { ...graph, 'hooks.js': '' }, { source: 'model.onnx', handler: 'hooks.js' }],
  ['custom', { ...image('ViTForImageClassification'), 'handler.ts': '' }],
])('case %#: the task is %s', async (task, files, settings) => {
  expect((await resolveIn(files, settings)).task).toBe(task);
});

test('side files are looked for beside the graph, then above it', async () => {
  const files = { 'onnx/model.onnx': plus(1), 'onnx/model_int8.onnx': plus(2), 'onnx/tokenizer.json': '{}' };
  for (const source of ['', 'onnx/model.onnx']) {
    const { path, folders } = await resolveIn(files, { source });
    expect([path, folders[0]]).toEqual([join(folders[1], 'onnx/model.onnx'), join(folders[1], 'onnx')]);
  }
});

test.each([
  [/gone.onnx does not exist/, {}, { source: 'gone.onnx' }],
  [/Cannot serve .*net.pt. A source is/, { 'net.pt': '' }, { source: 'net.pt' }],
  [/has no .onnx file, and no model.safetensors.*export it/, { 'net.pt': '' }],
  [/no graph "modle.onnx".*Did you mean "model.onnx"/, graph, { file: 'modle.onnx' }],
  [/is a file. Remove `file`/, graph, { source: 'model.onnx', file: 'other.onnx' }],
  [/handler .*gone.js does not exist/, graph, { handler: 'gone.js' }],
  [/Remove one of the two/, { ...graph, 'h.js': '' }, { handler: 'h.js', task: 'embedding' }],
  [/external weights in .*w.data, which is missing/, { 'model.onnx': withExternalData('w.data') }],
  [/Cannot use .*config.json: .*JSON/, { ...text('BertModel'), 'config.json': '{"cut' }],
  [/Cannot use the files of .*ENOTDIR|does not exist/, graph, { source: 'model.onnx/inner.onnx' }],
])('it explains %s', async (message, files, settings) => {
  const error = await resolveIn(files, settings).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(SetupError);
  expect(error.message).toMatch(message);
});

describe('a version', () => {
  const files = { ...text('BertModel'), 'model.onnx': withExternalData('w.data'), 'w.data': '1234' };
  const versionOf = async (changed, settings, options) =>
    (await resolveIn({ ...files, ...changed }, settings, options)).version;

  test('is the same in another folder, and under settings that shape no answer', async () => {
    const version = await versionOf({}, { options: { a: 1, b: { c: 2, d: 3 } } });
    expect(version).toMatch(/^[0-9a-f]{64}$/);
    const settings = {
      options: { b: { d: 3, c: 2 }, a: 1 },
      max_batch: 2,
      resident: true,
      run_timeout: '1s',
    };
    expect(await versionOf({ 'README.md': 'News', 'notes.txt': '' }, settings)).toBe(version);
  });

  test('changes with everything that shapes an answer', async () => {
    const versions = await Promise.all([
      versionOf(),
      versionOf({}, {}, { name: 'other' }),
      versionOf({ 'model.onnx': plus(1) }),
      versionOf({ 'w.data': '1235' }),
      versionOf({ 'tokenizer.json': '{ }' }),
      versionOf({ '1_Pooling/config.json': '{}' }),
      versionOf({ 'h.js': 'one' }, { source: 'model.onnx', handler: 'h.js' }),
      versionOf({ 'h.js': 'two' }, { source: 'model.onnx', handler: 'h.js' }),
      versionOf({ 'model.py': 'one' }),
      versionOf({ 'model.py': 'two' }),
      versionOf({ 'model.py': 'two', 'weights/net.pt': '' }),
      ...[
        { task: 'tensor' },
        { pooling: 'cls' },
        { normalize: false },
        { max_tokens: 9 },
        { top_k: 1 },
        { options: { a: 1 } },
      ].map((settings) => versionOf({}, settings)),
    ]);
    expect(new Set(versions).size).toBe(versions.length);
  });

  test('ignores what Python leaves in its folder', async () => {
    const litter = { '__pycache__/model.pyc': '', 'env/pyvenv.cfg': '', 'env/lib/x.py': '', '.git/HEAD': '' };
    expect(await versionOf({ 'model.py': '', ...litter })).toBe(await versionOf({ 'model.py': '' }));
  });

  test('comes with the size of the graph and its weights', async () => {
    expect((await resolveIn(files)).fileBytes).toBe(files['model.onnx'].length + 4);
  });
});

test('a damaged graph never stops the search for external weights with an error', () => {
  const path = join(folderWith(), 'model.onnx');
  const sound = withExternalData('w.data');
  const damage = fc.tuple(fc.nat(sound.length), fc.uint8Array({ maxLength: 30 }));
  fc.assert(
    fc.property(damage, ([length, tail]) => {
      writeFileSync(path, Buffer.concat([sound.subarray(0, length), tail]));
      expect(externalDataOf(path).length).toBeLessThanOrEqual(1);
    }),
    { seed: 1 },
  );
});

test.each([
  ['base_model: a/b', 'a/b'],
  ['base_model: "a/b" # the original', 'a/b'],
  ['base_model: [a/b]\nlicense: mit', 'a/b'],
  ['base_model:\r\n  - a/b\r\ntags:\r\n  - onnx', 'a/b'],
  ['base_model_relation: quantized\nbase_model: a/b', 'a/b'],
  ['base_model: [a/b, a/c]', undefined],
  ['license: mit\n---\nbase_model: a/b', undefined],
])('the card %j was converted from %s', (yaml, origin) => {
  expect(parseCard(`---\n${yaml}\n---\n# Title`).convertedFrom).toBe(origin);
});
