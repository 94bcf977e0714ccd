// Which models go to transformers, as what, and with which files.
import { expect, test } from 'vitest';
import { startHub } from '../sources/mock-hub.ts';
import { plus } from '../support/graphs.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';

const filesOf = (architecture, others = {}, config = {}) => ({
  'config.json': JSON.stringify({ architectures: [architecture], ...config }),
  'model.safetensors': 'weights',
  'tokenizer.json': '{}',
  ...others,
});
const card = (yaml) => ({ 'README.md': `---\n${yaml}\n---\n` });
const rewriter = (others) => filesOf('T5ForConditionalGeneration', others, { is_encoder_decoder: true });
const media = { 'preprocessor_config.json': '{}' };

test.each([
  ['automatic-speech-recognition', filesOf('WhisperForConditionalGeneration', media)],
  ['audio-classification', filesOf('Wav2Vec2ForSequenceClassification', media)],
  ['object-detection', filesOf('DetrForObjectDetection', media)],
  ['image-classification', filesOf('ViTForImageClassification', media)],
  ['token-classification', filesOf('DebertaV2ForTokenClassification')],
  [
    'zero-shot-classification',
    filesOf('BartForSequenceClassification', card('pipeline_tag: zero-shot-classification')),
  ],
  ['text-generation', filesOf('GPT2LMHeadModel')],
  ['text2text-generation', rewriter()],
  ['summarization', rewriter(card('pipeline_tag: summarization\ntags: [translation]'))],
  [
    'translation',
    rewriter({
      ...card('tags: [summarization, translation]'),
      'onnx/encoder.onnx': '',
      'onnx/decoder.onnx': '',
    }),
  ],
])('a folder is served as %s', async (task, files) => {
  expect(await resolved({ source: folderWith(files) })).toMatchObject({
    task,
    runtime: 'python',
    transformers: true,
  });
});

test('a graph is preferred, and a local one for entities stays as tensors until `task` is set', async () => {
  const source = folderWith(filesOf('DebertaV2ForTokenClassification', { 'model.onnx': plus(1) }));
  expect(await resolved({ source })).toMatchObject({ task: 'tensor', runtime: 'onnx' });
  expect(await resolved({ source, task: 'token-classification' })).toMatchObject({ runtime: 'onnx' });
  await expect(resolved({ source: `${source}/model.onnx`, task: 'translation' })).rejects.toThrow(
    'runs in transformers',
  );
});

test('the version covers the weights and the settings for generating', async () => {
  const versionOf = async (others) => (await resolved({ source: folderWith(rewriter(others)) })).version;
  const changes = [
    {},
    { 'notes.md': '' },
    { 'model.safetensors': 'new' },
    { 'generation_config.json': '{}' },
  ];
  const [plain, noted, ...changed] = await Promise.all(changes.map(versionOf));
  expect(noted).toBe(plain);
  expect(new Set([plain, ...changed]).size).toBe(3);
});

test('from the hub come one set of weights and no code, and no weights if there is no task', async () => {
  const spare = {
    'modeling.py': 'x',
    'pytorch_model.bin': 'x',
    'tf_model.h5': 'x',
    'training_args.bin': 'x',
  };
  const hub = await startHub({
    'acme/t5': rewriter({ ...spare, 'spiece.model': 'x' }),
    'acme/sam': filesOf('SamModel', media),
  });
  const get = (name) => resolved({ source: `hf:acme/${name}` }, { environment: hub.environment });
  await expect(get('sam')).rejects.toThrow('Sluice has no task for this model (SamModel)');
  expect(hub.fetched()).not.toContain('model.safetensors');
  hub.requests.length = 0;
  await get('t5');
  expect(hub.fetched().sort()).toEqual([
    'config.json',
    'model.safetensors',
    'spiece.model',
    'tokenizer.json',
  ]);
});
