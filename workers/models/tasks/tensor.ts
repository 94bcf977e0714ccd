// Any graph: tensors in and out, by name.

import { readTensorPayload } from '../../../src/core/input/tensor.ts';
import { encodeJson, type Json } from '../../../src/core/json.ts';
import { encodeFrame } from '../../../src/core/tensor/frame.ts';
import { checkResultSize } from '../../../src/core/tensor/result-size.ts';
import { mapTensors, type Signature, type Tensor } from '../../../src/core/tensor/tensor.ts';
import { newJsonBudget, tensorToJson } from '../../../src/core/tensor/to-json.ts';
import type { Task, TaskContext } from './task.ts';
import { guessExample, guessProbes } from './tensor-probes.ts';

function withoutBatchAxis(tensor: Tensor): Tensor {
  return tensor.shape[0] === 1 ? { ...tensor, shape: tensor.shape.slice(1) } : tensor;
}

function readExample(example: Json, signature: Signature) {
  return readTensorPayload({ format: 'json', payload: encodeJson(example) }, signature).feeds;
}

export function tensorTask({ model, engine }: TaskContext): Task {
  const { signature } = engine;
  const examples = [model.settings.example ?? [], engine.examples].flat();
  return {
    example: examples[0] ?? guessExample(signature),
    guessesProbes: examples.length === 0,
    probes: async () =>
      guessProbes(
        signature,
        examples.map((example) => readExample(example, signature)),
      ),
    prepare(input) {
      const { feeds, single } = readTensorPayload(input, signature);
      return {
        pieces: [feeds],
        finish([outputs = {}]) {
          checkResultSize(outputs);
          if (input.reply === 'tensors') return { output: encodeFrame(outputs) };
          const shaped = single ? mapTensors(outputs, withoutBatchAxis) : outputs;
          const budget = newJsonBudget();
          const members = Object.entries(shaped).map(([name, tensor]) => [
            name,
            tensorToJson(tensor, budget),
          ]);
          return { output: encodeJson(Object.fromEntries(members)) };
        },
      };
    },
  };
}
