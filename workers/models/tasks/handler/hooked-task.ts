// A task whose inputs are prepared in a hooks process, one piece for each job.
import { invalidInput, messageOf, SetupError } from '../../../../src/core/errors.ts';
import { encodeJson, type Json } from '../../../../src/core/json.ts';
import type { Signature, Tensors } from '../../../../src/core/tensor/tensor.ts';
import type { Task } from '../task.ts';
import { guessProbes } from '../tensor-probes.ts';
import type { HookRunner } from './runner.ts';

interface Parts {
  signature: Signature;
  example: Json | undefined;
  finish(outputs: Tensors, state: Uint8Array): Uint8Array | Promise<Uint8Array>;
}

async function prepareExample(hooks: HookRunner, example: Json): Promise<Tensors> {
  try {
    return (await hooks.call('prepare', { format: 'json', payload: encodeJson(example) })).feeds;
  } catch (error) {
    throw new SetupError(`The model's example could not be prepared. ${messageOf(error)}`);
  }
}

export function hookedTask(hooks: HookRunner, { signature, example, finish }: Parts): Task {
  return {
    example: example ?? null,
    guessesProbes: example === undefined,
    probes: async () =>
      guessProbes(signature, example === undefined ? [] : [await prepareExample(hooks, example)]),
    async prepare({ format, reply, payload }) {
      if (format === 'tensors' || reply === 'tensors')
        throw invalidInput('input', 'JSON or a file', 'tensors');
      const { feeds, state } = await hooks.call('prepare', { format, payload });
      return {
        pieces: [feeds],
        finish: async ([outputs = {}]) => ({ output: await finish(outputs, state) }),
      };
    },
    close: () => hooks.close(),
  };
}
