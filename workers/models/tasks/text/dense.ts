// sentence-transformers' Dense module: a linear layer after pooling, with its weights outside the graph.
import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { messageOf, SetupError } from '../../../../src/core/errors.ts';
import { findModelFile, readModelJson } from '../../model-files.ts';
import { activationNamed } from '../activation.ts';
import { floatsOf } from '../floats.ts';

const denseConfig = z.object({
  in_features: z.int(),
  out_features: z.int(),
  bias: z.boolean().default(true),
  activation_function: z.string().default('torch.nn.Tanh'),
  module_input_name: z.string().default('sentence_embedding'),
  use_residual: z.boolean().default(false),
});

const types = { F16: 'float16', F32: 'float32', F64: 'float64' } as const;
const listing = z.object({ dtype: z.enum(['F16', 'F32', 'F64']), data_offsets: z.tuple([z.int(), z.int()]) });

/** A safetensors file is a 64-bit length, that much JSON, and then the bytes that the JSON lists. */
function readWeights(file: Buffer, name: string, count: number): Float32Array {
  const start = 8 + Number(file.readBigUInt64LE(0));
  const { data } = listing.safeParse(JSON.parse(file.toString('utf8', 8, start))[name]);
  if (!data) throw new Error(`it has no ${name} of type F16, F32 or F64`);
  const bytes = file.subarray(start).subarray(...data.data_offsets);
  const weights = floatsOf({ type: types[data.dtype], shape: [count], bytes });
  if (weights.length !== count) throw new Error(`its ${name} has ${weights.length} values, not ${count}`);
  return weights;
}

export async function loadDense(folders: string[], module: string) {
  const refuse = (cause: string) =>
    new SetupError(
      `Cannot use the model's Dense module ${module}: ${cause}. Export a graph with a "sentence_embedding" output, or serve it from a .py source.`,
    );
  const config = await readModelJson(folders, `${module}/config.json`, denseConfig);
  const path = findModelFile(folders, `${module}/model.safetensors`);
  if (!config || !path) throw refuse('it needs a config.json and a model.safetensors');
  if (config.use_residual || config.module_input_name !== 'sentence_embedding') {
    throw refuse('it is not a plain layer on the pooled vector');
  }
  const { in_features: inputs, out_features: outputs } = config;
  const activate = activationNamed(config.activation_function);
  const { weight, bias } = await readFile(path)
    .then((file) => ({
      weight: readWeights(file, 'linear.weight', inputs * outputs),
      bias: config.bias ? readWeights(file, 'linear.bias', outputs) : new Float32Array(outputs),
    }))
    .catch((error: unknown) => Promise.reject(refuse(messageOf(error))));

  return (vector: Float32Array): Float32Array => {
    if (vector.length !== inputs) throw refuse(`it takes ${inputs} values and pooling gave ${vector.length}`);
    return bias.map((offset, row) => {
      let sum = offset;
      for (let at = 0; at < inputs; at++) sum += (weight[row * inputs + at] ?? 0) * (vector[at] ?? 0);
      return activate(sum);
    });
  };
}
