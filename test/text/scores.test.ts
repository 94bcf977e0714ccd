// How logits become replies. The real models are in pretrained.long.test.ts.
import { beforeAll, expect, test } from 'vitest';
import { decodeText } from '../../src/core/bytes.ts';
import { encodeJson } from '../../src/core/json.ts';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { textClassificationTask } from '../../workers/models/tasks/text/classification.ts';
import { rerankTask } from '../../workers/models/tasks/text/rerank.ts';
import { MINILM, resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';

let minilm;
beforeAll(async () => {
  minilm = await resolved({ source: MINILM });
});

async function replyTo(factory, input, rows, config = {}, settings = {}) {
  const folders = [folderWith({ 'config.json': JSON.stringify(config) }), minilm.folders[0]];
  const signature = {
    inputs: [{ name: 'input_ids', type: 'int64', shape: null }],
    outputs: [{ name: 'logits', type: 'float32', shape: ['batch', rows[0].length] }],
  };
  const task = await factory({ model: { folders, settings }, engine: { signature } });
  const { finish } = await task.prepare({ format: 'json', payload: encodeJson(input) });
  const outputs = rows.map((row) => ({
    logits: tensorOf('float32', [1, row.length], Float32Array.from(row)),
  }));
  return JSON.parse(decodeText((await finish(outputs)).output));
}

const id2label = { 0: 'no', 1: 'yes' };
const ln3 = Math.log(3);

test.each([
  ['softmax', { id2label }, [1000, 1000], { no: 0.5, yes: 0.5 }],
  ['softmax', {}, [0, ln3], { LABEL_1: 0.75, LABEL_0: 0.25 }],
  ['sigmoid', { id2label, problem_type: 'multi_label_classification' }, [0, ln3], { yes: 0.75, no: 0.5 }],
  ['sigmoid', {}, [ln3], { LABEL_0: 0.75 }],
  ['nothing', { problem_type: 'regression' }, [-4.5], { LABEL_0: -4.5 }],
])('a classifier applies %s under %j', async (_, config, logits, scores) => {
  const labels = Object.entries(scores).map(([label, score]) => ({ label, score }));
  expect(await replyTo(textClassificationTask, { text: 'a' }, [logits], config)).toEqual(labels);
});

test('a list of texts gives a list of `top_k` labels for each', async () => {
  const rows = [
    [0, ln3],
    [ln3, 0],
  ];
  expect(
    await replyTo(textClassificationTask, { text: ['a', 'b'] }, rows, { id2label }, { top_k: 1 }),
  ).toEqual([[{ label: 'yes', score: 0.75 }], [{ label: 'no', score: 0.75 }]]);
});

const search = { query: 'q', documents: ['a', 'b', 'c'] };
const identity = 'torch.nn.modules.linear.Identity';

test.each([
  [{}, [1, 1, 0.5]],
  [{ sbert_ce_default_activation_function: identity }, [40, 30, 0]],
  [{ sentence_transformers: { activation_fn: identity } }, [40, 30, 0]],
])('a reranker under %j scores %j', async (config, scores) => {
  const ranked = await replyTo(rerankTask, search, [[0], [30], [40]], config);
  expect(ranked).toEqual(scores.map((score, place) => ({ index: 2 - place, score })));
});

test('`top_n` keeps the best documents', async () => {
  const ranked = await replyTo(rerankTask, { ...search, top_n: 2 }, [[30], [0], [40]]);
  expect(ranked.map(({ index }) => index)).toEqual([2, 0]);
});

const nli = { id2label: { 0: 'contradiction', 1: 'neutral', 2: 'ENTAILMENT' } };
const choice = { text: 'a', candidate_labels: ['x', 'y'] };
const inferences = [
  [0, 9, 0],
  [ln3 * 2, 9, ln3],
];

test.each([
  [choice, { y: 0.75, x: 0.25 }],
  [
    { ...choice, candidate_labels: 'x, y' },
    { y: 0.75, x: 0.25 },
  ],
  [
    { ...choice, multi_label: true },
    { x: 0.5, y: 0.25 },
  ],
])('an NLI model scores %j', async (input, scores) => {
  const labels = Object.entries(scores).map(([label, score]) => ({ label, score: expect.closeTo(score, 6) }));
  expect(await replyTo(textClassificationTask, input, inferences, nli)).toEqual(labels);
});

test.each([
  [choice, 'needs an NLI model'],
  [{ ...choice, hypothesis_template: 'No place' }, 'one {} for the label'],
  [{ ...choice, candidate_labels: [] }, 'one or more labels'],
  [{ text: 'a', multi_label: true }, 'input.candidate_labels'],
  [{ text: ['a', 'b'], text_pair: ['c'] }, 'a list of 2 strings, like input.text'],
])('a classifier refuses %j', async (input, reason) => {
  await expect(replyTo(textClassificationTask, input, inferences, { id2label })).rejects.toThrow(reason);
});

test('a reranker refuses several scores, and an activation that it lacks', async () => {
  await expect(replyTo(rerankTask, search, [[0, 1]])).rejects.toThrow(/this model gives 2/);
  const config = { sbert_ce_default_activation_function: 'mine.Sigmoid' };
  await expect(replyTo(rerankTask, search, [[0]], config)).rejects.toThrow(/activation mine.Sigmoid/);
});
