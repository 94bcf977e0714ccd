// Python's references, and a text task run in this process on the real runtime.
import { readFileSync } from 'node:fs';
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { expect } from 'vitest';
import { decodeText } from '../../src/core/bytes.ts';
import { encodeJson } from '../../src/core/json.ts';
import { fromHalf } from '../../src/core/tensor/floats.ts';
import { mapTensors, tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { silentLog } from '../support/hub.ts';

const fixture = (name) =>
  JSON.parse(readFileSync(new URL(`../fixtures/text/${name}`, import.meta.url), 'utf8'));
export const source = fixture('texts.json');
export const references = fixture('references.json');

/** A case is an index into `texts`, or a source to repeat and how many characters to take. */
export const textOf = (which) =>
  typeof which === 'number' ? source.texts[which] : ''.padEnd(which[1], source[which[0]]);

export function vectorOf({ vector }) {
  return Array.from(valuesOf('float16', { bytes: Buffer.from(vector, 'base64') }), fromHalf);
}

const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
export const lengthOf = (vector) => Math.sqrt(dot(vector, vector));
export const cosine = (a, b) => dot(a, b) / (lengthOf(a) * lengthOf(b));
export const largestGap = (a, b) => Math.max(...a.map((value, index) => Math.abs(value - b[index])));

export function expectPythonIds(tokenizer, rows, limit) {
  for (const row of rows) {
    const { ids, truncated } = tokenizer.encode(textOf(row.case), limit);
    expect([ids.join(' '), truncated], `case ${row.case}`).toEqual([row.ids, row.uncut > limit]);
  }
}

const sessions = new Map();
const specOf = ({ name, type, shape }) => ({ name, type, shape });

/** Makes a task of `model`, and runs each piece of an input alone. */
export async function openTask(factory, model) {
  if (!sessions.has(model.path))
    sessions.set(model.path, InferenceSession.create(model.path, { intraOpNumThreads: 1 }));
  const session = await sessions.get(model.path);
  const signature = {
    inputs: session.inputMetadata.map(specOf),
    outputs: session.outputMetadata.map(specOf),
  };
  const task = await factory({ model, engine: { signature }, log: silentLog });

  async function run(input, reply) {
    const { pieces, finish } = await task.prepare({ format: 'json', payload: encodeJson(input), reply });
    const outputs = [];
    for (const feeds of pieces) {
      const given = mapTensors(feeds, (feed) => new Tensor(feed.type, valuesOf(feed.type, feed), feed.shape));
      const made = mapTensors(await session.run(given), ({ type, dims, data }) => tensorOf(type, dims, data));
      outputs.push(task.reduce?.(made, feeds) ?? made);
    }
    const result = await finish(outputs);
    return reply ? result : { ...result, output: JSON.parse(decodeText(result.output)) };
  }
  return { task, run };
}

export const spans = fixture('spans.json');

/** In the inputs of spans.json, "…" stands for the passage, five times over. */
export const expanded = (input) =>
  JSON.parse(JSON.stringify(input).replaceAll('…', source.passage.repeat(5)));

/** `expected`, with every score allowed to differ by `tolerance`. */
export const withinScore = (expected, tolerance = 1e-3) =>
  JSON.parse(JSON.stringify(expected), (key, value) =>
    key === 'score'
      ? expect.toSatisfy((score) => Math.abs(score - value) <= tolerance, `within ${tolerance} of ${value}`)
      : value,
  );

export function expectPythonOffsets(tokenizer, repository) {
  const read = tokenizer.offsetReader();
  const placesIn = (text) => read(text).map(({ start, end, word }) => `${start}-${end}w${word}`);
  expect(source.texts.map((text) => placesIn(text).join(' '))).toEqual(spans.offsets[repository]);
}
