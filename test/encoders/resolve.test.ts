import { expect, test } from 'vitest';
import '../derive/support.ts';
import { loadTokenizer } from '../../workers/models/tasks/text/tokenizer.ts';
import { startHub } from '../sources/mock-hub.ts';
import { plus } from '../support/graphs.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { filesOf, modelCalled, shardedFilesOf } from './support.ts';

const model = modelCalled('DistilBertForSequenceClassification');
const words = ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]', 'gate', '##s', 'Gate'];
const vocabulary = { 'vocab.txt': `${words.join('\n')}\n` };

test('shards and a vocabulary come from the hub, and give the version of the same folder', async () => {
  const files = { ...shardedFilesOf(model), ...vocabulary };
  const hub = await startHub({ 'acme/net': { ...files, 'pytorch_model.bin': 'x' } });
  const dataDir = folderWith();
  const built = await resolved({ source: 'hf:acme/net' }, { environment: hub.environment, dataDir });
  expect(hub.fetched().sort()).toEqual(Object.keys(files).sort());
  expect(built.task).toBe('text-classification');
  const local = await resolved({ source: folderWith(files) }, { dataDir });
  expect([local.version, local.derived]).toEqual([built.version, built.derived]);
  // So a change to any of them is noticed.
  expect(Object.keys(local.stamps)).toHaveLength(Object.keys(files).length);
});

test('a setting is refused before the weights are downloaded', async () => {
  const hub = await startHub({ 'acme/net': filesOf(model, { config: { activation: 'mish' } }) });
  await expect(resolved({ source: 'hf:acme/net' }, { environment: hub.environment })).rejects.toThrow(
    'activation to "mish"',
  );
  expect(hub.fetched()).toEqual(['config.json']);
});

test('an ONNX file is preferred, and its version ignores the weights and vocabulary beside it', async () => {
  const files = { ...filesOf(model), ...vocabulary, 'onnx/model.onnx': plus(1), 'tokenizer.json': '{}' };
  const { 'model.safetensors': _, 'vocab.txt': __, ...without } = files;
  const [full, bare] = await Promise.all(
    [files, without].map((each) => resolved({ source: folderWith(each) })),
  );
  expect([full.version, full.derived]).toEqual([bare.version, undefined]);
});

test('a missing shard, or one outside the folder, is named', async () => {
  const index = (shard) => JSON.stringify({ weight_map: { w: shard } });
  const resolveWith = (shard) =>
    resolved({
      source: folderWith({ ...shardedFilesOf(model), 'model.safetensors.index.json': index(shard) }),
    });
  await expect(resolveWith('gone.safetensors')).rejects.toThrow(/gone.safetensors, which is missing/);
  await expect(resolveWith('../other.safetensors')).rejects.toThrow('in the same folder');
});

const idsOf = async (files, text) =>
  (
    await loadTokenizer([folderWith({ 'config.json': '{"model_type": "bert"}', ...vocabulary, ...files })])
  ).encode(text, 20).ids;

test.each([
  ['as it is', {}, [2, 5, 6, 4, 1, 3]],
  ['saved on Windows', { 'vocab.txt': `\ufeff${words.join('\r\n')}` }, [2, 5, 6, 4, 1, 3]],
  ['that keeps case', { 'tokenizer_config.json': '{"do_lower_case": false}' }, [2, 7, 6, 4, 1, 3]],
  ['with an added token', { 'added_tokens.json': '{"weir": 8}' }, [2, 5, 6, 4, 8, 3]],
  [
    'with its own opening token',
    { 'special_tokens_map.json': '{"cls_token": {"content": "[PAD]"}}' },
    [0, 5, 6, 4, 1, 3],
  ],
])('a vocab.txt %s is read as Python reads it', async (_, files, ids) => {
  expect(await idsOf(files, 'Gates [MASK] Weir')).toEqual(ids);
});

test('a vocabulary that needs another tokenizer is refused', () =>
  expect(
    idsOf({ 'tokenizer_config.json': '{"tokenizer_class": "BertJapaneseTokenizer"}' }, 'gate'),
  ).rejects.toThrow('"BertJapaneseTokenizer"'));
