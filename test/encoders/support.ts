// Tiny models as `save_pretrained` writes them, with what transformers made of two texts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { modelSettings } from '../../src/core/config/models.ts';
import { toHalf } from '../../src/core/tensor/floats.ts';
import { elementCount, tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { buildEncoder } from '../../workers/models/derive/encoder/run.ts';
import { openOnCpu } from '../../workers/models/derive/onnx/watch.ts';
import { folderWith } from '../support/processes.ts';

const references = JSON.parse(
  readFileSync(new URL('../fixtures/encoders/references.json', import.meta.url), 'utf8'),
);
export const { models, texts } = references;
export const modelCalled = (name) => models.find(({ config }) => config.architectures[0] === name);

/** As in make-references.py. */
function weightsFor(name, shape) {
  const seed = Buffer.from(name).reduce((sum, byte) => sum + byte, 0);
  const centre = Number(name.toLowerCase().includes('norm.weight'));
  return Float32Array.from(
    { length: elementCount(shape) },
    (_, at) => 0.4 * Math.sin(seed + ((at * at) % 9973)) + centre,
  );
}

export const tensorsOf = ({ shapes }) =>
  Object.entries(shapes).map(([name, shape]) => ({ name, shape, values: weightsFor(name, shape) }));

const encodings = {
  F32: (values) => values,
  F64: (values) => Float64Array.from(values),
  F16: (values) => Uint16Array.from(values, toHalf),
  BF16: (values) => Uint16Array.from(new Uint32Array(values.buffer), (bits) => bits >>> 16),
  I8: (values) => Int8Array.from(values),
};

export function withHeader(header, ...data) {
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([new Uint8Array(BigUint64Array.of(BigInt(text.length)).buffer), text, ...data]);
}

export function safetensors(tensors, dtype = 'F32') {
  const header = { __metadata__: { format: 'pt' } };
  let end = 0;
  const data = tensors.map(({ name, shape, values }) => {
    const bytes = new Uint8Array(encodings[dtype](values).buffer);
    header[name] = { dtype, shape, data_offsets: [end, end + bytes.length] };
    end += bytes.length;
    return bytes;
  });
  return withHeader(header, ...data);
}

export const filesOf = (model, { config, tensors = tensorsOf(model), dtype } = {}) => ({
  'config.json': JSON.stringify({ ...model.config, ...config }),
  'model.safetensors': safetensors(tensors, dtype),
});

export function shardedFilesOf(model) {
  const tensors = tensorsOf(model);
  const shardOf = (at) => `model-0000${1 + (at % 2)}-of-00002.safetensors`;
  const index = { weight_map: Object.fromEntries(tensors.map(({ name }, at) => [name, shardOf(at)])) };
  return {
    'config.json': JSON.stringify(model.config),
    'model.safetensors.index.json': JSON.stringify(index),
    [shardOf(0)]: safetensors(tensors.filter((_, at) => at % 2 === 0)),
    [shardOf(1)]: safetensors(tensors.filter((_, at) => at % 2 === 1)),
  };
}

/** Builds in this process, and resolves with the graph's path. */
export async function build(files, { task = 'tensor', ...settings } = {}) {
  const folder = folderWith(files);
  const input = join(
    folder,
    Object.keys(files).find((name) => name.startsWith('model.')),
  );
  const output = join(folder, 'built.onnx');
  await buildEncoder({
    model: { task, settings: modelSettings.parse({ source: folder, ...settings }) },
    input,
    output,
  });
  return output;
}

const length = texts[1].length;
/** Whether a place in the flattened batch of `texts` is a real token's. */
export const isRealToken = (place) => place % length < texts[Math.floor(place / length)].length;

/** Each output for `texts`, as a list of numbers. */
export async function answersOf(path, padId = 0) {
  const columns = {
    input_ids: (ids, at) => ids[at] ?? padId,
    attention_mask: (ids, at) => at < ids.length,
    token_type_ids: (_, at) => at >= 2,
  };
  const session = await openOnCpu(path);
  const feeds = session.signature.inputs.map(({ name }) => {
    const values = texts.flatMap((ids) => texts[1].map((_, at) => BigInt(columns[name](ids, at))));
    return [name, tensorOf('int64', [2, length], BigInt64Array.from(values))];
  });
  const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
  await session.release();
  return Object.fromEntries(outputs.map(([name, tensor]) => [name, Array.from(valuesOf('float32', tensor))]));
}
