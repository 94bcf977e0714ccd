// The service that is recorded. Its files are stored with the recording, since a version hashes their bytes.
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { plus } from '../support/graphs.ts';
import { webhookSecret } from '../support/receiver.ts';
import { sendJson } from '../support/upstream.ts';

/** Long enough that nothing which was recorded runs out. */
const FIFTY_YEARS = '18250d';

const handler = `export default {
  example: { n: 1 },
  prepare: ({ n }) => ({ tensors: { x: { shape: [1, 1], data: [n] } } }),
  finish: ({ y }, _state, { options }) => y.data[0] * options.times,
};
`;

const python = `import os
import time


def predict(inputs):
    for item in inputs:
        if item.get("fail"):
            raise ValueError("told to fail")
        while item.get("hold") and "HOLD_JOBS" in os.environ:
            time.sleep(1)
    return [item["text"].upper() for item in inputs]
`;

const words = ['[PAD]', '[UNK]', 'hello', 'world'];
const tokens = (name) => [name, 'int64', ['batch', 'tokens']];
const encoder = writeOnnx({
  inputs: [tokens('input_ids'), tokens('attention_mask')],
  outputs: [['last_hidden_state', 'float32', ['batch', 'tokens', 2]]],
  weights: [{ name: 'table', shape: [4, 2], data: Float32Array.of(0, 0, 1, 1, 2, 4, 4, 8) }],
  nodes: [['Gather', ['table', 'input_ids'], ['last_hidden_state']]],
});
const tokenizer = {
  added_tokens: [],
  normalizer: { type: 'Lowercase' },
  pre_tokenizer: { type: 'Whitespace' },
  post_processor: null,
  decoder: null,
  model: {
    type: 'WordPiece',
    unk_token: '[UNK]',
    continuing_subword_prefix: '##',
    max_input_chars_per_word: 100,
    vocab: Object.fromEntries(words.map((word, id) => [word, id])),
  },
};

export function modelFiles() {
  const files = {
    'plus.onnx': plus(1),
    'handler.mjs': handler,
    'shout.py': python,
    'embed/model.onnx': encoder,
    'embed/config.json': JSON.stringify({ architectures: ['BertModel'], max_position_embeddings: 8 }),
    'embed/tokenizer.json': JSON.stringify(tokenizer),
    'embed/tokenizer_config.json': JSON.stringify({ pad_token: '[PAD]', model_max_length: 8 }),
    'embed/modules.json': JSON.stringify([
      { idx: 0, path: '', type: 'sentence_transformers.models.Transformer' },
      { idx: 1, path: '1_Pooling', type: 'sentence_transformers.models.Pooling' },
    ]),
    'embed/1_Pooling/config.json': JSON.stringify({ pooling_mode_mean_tokens: true }),
  };
  return Object.fromEntries(
    Object.entries(files).map(([name, contents]) => [name, Buffer.from(contents).toString('base64')]),
  );
}

export const configFor = ({ receiver, upstream }) => ({
  queue: { keep_results: FIFTY_YEARS },
  slices: { count: 1 },
  webhooks: { allow: [receiver.address], retry_delay: '5s', retry_for: FIFTY_YEARS },
  keys: {
    app: { secret: 'app-secret', admin: true, webhook_secrets: [webhookSecret()] },
    paced: { secret: 'paced-secret', rate: '1/5s' },
    rare: { secret: 'rare-secret', rate: `1/${FIFTY_YEARS}`, max_delay: FIFTY_YEARS },
  },
  models: {
    plus: { source: './plus.onnx' },
    handled: { source: './plus.onnx', handler: './handler.mjs', options: { times: 10 } },
    shout: { source: './shout.py' },
    embed: { source: './embed', max_tokens: 4 },
  },
  upstreams: { echo: { url: upstream.url, limits: ['100/s'] } },
});

/** The upstream's answer. */
export const echo = ({ method, url, body }, response) =>
  sendJson(response, 200, { method, url, body: String(body) });
