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

test('a reranker refuses several scores, and an activation that it lacks', async () => {
  await expect(replyTo(rerankTask, search, [[0, 1]])).rejects.toThrow(/this model gives 2/);
  const config = { sbert_ce_default_activation_function: 'mine.Sigmoid' };
  await expect(replyTo(rerankTask, search, [[0]], config)).rejects.toThrow(/activation mine.Sigmoid/);
});
