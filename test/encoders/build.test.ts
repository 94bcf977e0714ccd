import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fromHalf, toHalf } from '../../src/core/tensor/floats.ts';
import { canBuildEncoder } from '../../workers/models/derive/encoder/config.ts';
import { largestGap } from '../text/support.ts';
import {
  answersOf,
  build,
  filesOf,
  isRealToken,
  modelCalled,
  models,
  shardedFilesOf,
  tensorsOf,
  texts,
} from './support.ts';

/** As in make-references.py. */
const sample = (values) => values.filter((_, at) => at % (Math.floor(values.length / 23) | 1) === 0);
const named = models.map((model) => [model.config.architectures[0], model]);
const bert = modelCalled('BertForSequenceClassification');
const weightsIn = async (files) => readFileSync(`${await build(files)}.data`);

test.each(named)('%s gives what transformers does, with or without its padding', async (_, model) => {
  const padId = model.config.pad_token_id;
  const padded = await answersOf(await build(filesOf(model)), padId);
  expect(Object.keys(padded)).toEqual(expect.arrayContaining(Object.keys(model.outputs)));
  for (const [name, expected] of Object.entries(model.outputs)) {
    expect(sample(padded[name])).toHaveLength(expected.length);
    expect(largestGap(expected, sample(padded[name])), name).toBeLessThan(2e-4);
  }
  const unpadded = await answersOf(await build(filesOf(model), { task: 'text-classification' }), padId);
  for (const [name, values] of Object.entries(unpadded)) {
    const width = values.length / (2 * texts[1].length);
    const real = (all) => all.filter((_, at) => width < 1 || isRealToken(Math.floor(at / width)));
    expect(largestGap(real(padded[name]), real(values)), name).toBeLessThan(1e-4);
  }
});

test('a classifier that is asked to embed gives its tokens', async () => {
  expect(Object.keys(await answersOf(await build(filesOf(bert), { task: 'embedding' })))).toEqual([
    'last_hidden_state',
  ]);
});

test.each([
  ['F64', (value) => value],
  ['F16', (value) => fromHalf(toHalf(value))],
  [
    'BF16',
    (value) =>
      new Float32Array(
        new Uint32Array(Float32Array.of(value).buffer).map((bits) => bits & ~0xffff).buffer,
      )[0],
  ],
])('%s weights give exactly the answers of the same values in float32', async (dtype, round) => {
  const tensors = tensorsOf(bert).map((tensor) => ({ ...tensor, values: tensor.values.map(round) }));
  const expected = await answersOf(await build(filesOf(bert, { tensors })));
  expect(await answersOf(await build(filesOf(bert, { dtype })))).toEqual(expected);
});

test('shards, and the names of early checkpoints, give the same weights', async () => {
  const early = (name) => name.replace('Norm.weight', 'Norm.gamma').replace('Norm.bias', 'Norm.beta');
  const tensors = tensorsOf(bert).map((tensor) => ({ ...tensor, name: early(tensor.name) }));
  tensors.push({ name: 'bert.embeddings.position_ids', shape: [1, 2], values: Float32Array.of(0, 1) });
  const expected = await weightsIn(filesOf(bert));
  expect(expected.equals(await weightsIn(shardedFilesOf(bert)))).toBe(true);
  expect(expected.equals(await weightsIn(filesOf(bert, { tensors })))).toBe(true);
});

test.each([
  [{ position_embedding_type: 'relative_key' }, 'position_embedding_type to "relative_key"'],
  [{ hidden_act: 'mish' }, 'hidden_act to "mish"'],
  [{ is_decoder: true }, 'is_decoder to true'],
  [{ add_cross_attention: true }, 'add_cross_attention to true'],
  [{ pruned_heads: { 0: [1] } }, 'pruned_heads to {"0":[1]}'],
  [{ quantization_config: { bits: 4 }, auto_map: {} }, '"quantization_config", "auto_map" in config.json'],
  [{ architectures: ['HF_ColBERT'] }, 'architectures to "HF_ColBERT"'],
  [{ model_type: 'deberta' }, 'model_type is "deberta"'],
  [{ num_attention_heads: 5 }, 'among 5 attention heads'],
  [{ num_hidden_layers: 1e9 }, 'lacks the weight "encoder.layer.2.attention.self.query.weight"'],
  [{ num_hidden_layers: 1 }, 'no place for the weights "bert.encoder.layer.1.'],
  [{ architectures: ['BertModel'] }, 'no place for the weights "classifier.'],
  [{ id2label: { 0: 'a', 1: 'b' } }, '"classifier.weight" is [3, 32], where config.json calls for [2, 32]'],
])('%j is refused by name', (config, cause) =>
  expect(build(filesOf(bert, { config }))).rejects.toThrow(cause),
);

test('a key that the user vouches for is let through, unless it is known to matter', async () => {
  await build(filesOf(bert, { config: { trained_by: 'us' } }), { ignore_config: ['trained_by'] });
  const decoder = build(filesOf(bert, { config: { is_decoder: true } }), { ignore_config: ['is_decoder'] });
  await expect(decoder).rejects.toThrow('is_decoder');
});

test('a weight that is unknown, doubled, not finite or quantised is refused by name', async () => {
  const [first, ...rest] = tensorsOf(bert);
  const refusal = (tensors, dtype) => expect(build(filesOf(bert, { tensors, dtype }))).rejects;
  await refusal([first, ...rest, { ...first, name: 'bert.adapter.up' }]).toThrow('"bert.adapter.up"');
  await refusal([first, ...rest, { ...first, name: first.name.slice('bert.'.length) }]).toThrow('twice');
  await refusal([{ ...first, values: first.values.with(3, Number.NaN) }, ...rest]).toThrow(
    `"${first.name}" holds NaN`,
  );
  await refusal([first, ...rest], 'I8').toThrow(/"bert\..*" in model.safetensors is "I8"/);
});

test('the builder takes its families, but not their standard heads that it lacks', () => {
  expect(models.every(({ config }) => canBuildEncoder(config))).toBe(true);
  const others = [
    undefined,
    {},
    { model_type: 't5' },
    { model_type: 'bert', architectures: ['BertLMHeadModel'] },
  ];
  expect(others.filter(canBuildEncoder)).toEqual([]);
});
