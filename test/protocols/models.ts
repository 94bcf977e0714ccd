// A small model of each task, for the protocols to call.
import { readFileSync } from 'node:fs';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { findModelFile } from '../../workers/models/model-files.ts';
import { MINILM, resolved } from '../support/hub.ts';

const [GOOD, BAD, VOCABULARY] = [2204, 2919, 30522];

/** Says "yes" to a text with the word "good", and "no" to one with "bad". */
async function mood() {
  const { folders } = await resolved({ source: MINILM });
  const votes = new Float32Array(VOCABULARY * 2);
  votes[BAD * 2] = votes[GOOD * 2 + 1] = Math.log(3);
  return {
    'mood/model.onnx': writeOnnx({
      inputs: [['input_ids', 'int64', ['batch', 'length']]],
      outputs: [['logits', 'float32', ['batch', 2]]],
      weights: [{ name: 'votes', shape: [VOCABULARY, 2], data: votes }],
      nodes: [
        ['Gather', ['votes', 'input_ids'], ['each']],
        ['ReduceMax', ['each'], ['logits'], { axes: [1], keepdims: 0 }],
      ],
    }),
    'mood/config.json': JSON.stringify({ id2label: { 0: 'no', 1: 'yes' } }),
    'mood/tokenizer.json': readFileSync(findModelFile(folders, 'tokenizer.json')),
    'mood/tokenizer_config.json': readFileSync(findModelFile(folders, 'tokenizer_config.json')),
  };
}

/** Names the strongest colour of an image. */
const colour = {
  'colour/model.onnx': writeOnnx({
    inputs: [['pixel_values', 'float32', ['batch', 3, 2, 2]]],
    outputs: [['logits', 'float32', ['batch', 3]]],
    nodes: [['ReduceMean', ['pixel_values'], ['logits'], { axes: [2, 3], keepdims: 0 }]],
  }),
  'colour/config.json': JSON.stringify({ model_type: 'vit', id2label: { 0: 'red', 1: 'green', 2: 'blue' } }),
  'colour/preprocessor_config.json': JSON.stringify({ size: 2 }),
};

/** Gives its input back, with bytes as hex, after sleeping for any `seconds`. */
const echo = `
import time

def answer(item):
    if isinstance(item, dict):
        time.sleep(item.get("seconds", 0))
    return {"got": item.hex() if isinstance(item, bytes) else item}

def predict(inputs):
    return [answer(item) for item in inputs]
`;

export const taskFiles = async () => ({ ...(await mood()), ...colour, 'echo.py': echo });

export const taskModels = {
  embed: { source: MINILM, pooling: 'mean', normalize: true },
  mood: { source: './mood', task: 'text-classification' },
  colour: { source: './colour', task: 'image-classification' },
  echo: { source: './echo.py' },
};
