// Any graph: tensors in and out by name, or records.

import { SetupError } from '../../../src/core/errors.ts';
import { readTensorInput, readTensorPayload, rowsIn } from '../../../src/core/input/tensor.ts';
import { encodeJson } from '../../../src/core/json.ts';
import { encodeFrame } from '../../../src/core/tensor/frame.ts';
import { checkResultSize } from '../../../src/core/tensor/result-size.ts';
import { splitRows } from '../../../src/core/tensor/split.ts';
import { fitsShape, formatShape, type Signature, type Tensors } from '../../../src/core/tensor/tensor.ts';
import { newJsonBudget } from '../../../src/core/tensor/to-json.ts';
import { counted } from '../../../src/core/text.ts';
import type { Task, TaskContext } from './task.ts';
import { outputsToJson } from './tensor-outputs.ts';
import { guessExample, guessProbes } from './tensor-probes.ts';

function withFeatures(signature: Signature, features: string[] | undefined): Signature {
  if (!features) return signature;
  const [only, another] = signature.inputs;
  if (!only || another) {
    const names = signature.inputs.map(({ name }) => name).join(', ');
    throw new SetupError(
      `\`features\` names the columns of a single input, but this model's are: ${names}. Remove it; records can name those.`,
    );
  }
  if (!fitsShape([1, features.length], only.shape)) {
    throw new SetupError(
      `\`features\` has ${counted(features.length, 'name')}, but "${only.name}" has the shape ${formatShape(only.shape ?? [])}. List each column, in the order of training.`,
    );
  }
  return { ...signature, inputs: [{ ...only, features }] };
}

function outputsByRow(outputs: Tensors, rows: number): Tensors[] {
  const each = rows === 1 ? [outputs] : splitRows(outputs, new Array(rows).fill(1));
  if (!each) throw new Error('A batched model did not give one row of output for each record.');
  return each;
}

export function tensorTask({ model, engine }: TaskContext): Task {
  const signature = withFeatures(engine.signature, model.settings.features);
  const examples = [model.settings.example ?? [], engine.examples].flat();
  const hasOptional = (feeds: Tensors) => signature.optional?.some(({ name }) => Object.hasOwn(feeds, name));
  return {
    signature,
    example: examples[0] ?? guessExample(signature),
    guessesProbes: examples.length === 0,
    probes: async () =>
      guessProbes(
        signature,
        examples.flatMap((example) => readTensorInput(example, signature, false).pieces),
      ),
    prepare(input) {
      const { pieces, form } = readTensorPayload(input, signature, input.isBatched ?? false);
      return {
        pieces,
        runsAlone: pieces.some(hasOptional),
        finish(outputs) {
          outputs.forEach(checkResultSize);
          const [first = {}] = outputs;
          if (input.reply === 'tensors') return { output: encodeFrame(first) };
          const budget = newJsonBudget();
          const toJson = (tensors: Tensors) => outputsToJson(tensors, signature, form !== 'tensors', budget);
          if (form !== 'records') return { output: encodeJson(toJson(first)) };
          const rows = pieces.flatMap((feeds, index) => outputsByRow(outputs[index] ?? {}, rowsIn(feeds)));
          return { output: encodeJson(rows.map(toJson)) };
        },
      };
    },
  };
}
