// sentence-transformers' Dense module: a linear layer after pooling, with its weights outside the graph.
import { z } from 'zod';
import { messageOf, SetupError } from '../../../../src/core/errors.ts';
import { findModelFile, readModelJson } from '../../model-files.ts';
import { listTensors, readFloats } from '../../safetensors.ts';
import { activationNamed } from '../activation.ts';

const denseConfig = z.object({
  in_features: z.int(),
  out_features: z.int(),
  bias: z.boolean().default(true),
  activation_function: z.string().default('torch.nn.Tanh'),
  module_input_name: z.string().default('sentence_embedding'),
  use_residual: z.boolean().default(false),
});

function readWeights(path: string, name: string, count: number): Float32Array {
  const tensor = listTensors(path).find((stored) => stored.name === name);
  if (!tensor) throw new Error(`it has no ${name}`);
  const weights = readFloats(tensor);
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
  const read = (name: string, count: number) => {
    try {
      return readWeights(path, name, count);
    } catch (error) {
      throw refuse(messageOf(error).replace(/\.$/, ''));
    }
  };
  const weight = read('linear.weight', inputs * outputs);
  const bias = config.bias ? read('linear.bias', outputs) : new Float32Array(outputs);

  return (vector: Float32Array): Float32Array => {
    if (vector.length !== inputs) throw refuse(`it takes ${inputs} values and pooling gave ${vector.length}`);
    return bias.map((offset, row) => {
      let sum = offset;
      for (let at = 0; at < inputs; at++) sum += (weight[row * inputs + at] ?? 0) * (vector[at] ?? 0);
      return activate(sum);
    });
  };
}
