// Python over JSON values: each job is one row, and its text crosses to the engine and back unparsed.
import { concatBytes } from '../../../src/core/bytes.ts';
import { invalidInput } from '../../../src/core/errors.ts';
import { encodeJson } from '../../../src/core/json.ts';
import type { Tensors } from '../../../src/core/tensor/tensor.ts';
import type { Task, TaskContext } from './task.ts';

/** Starts a row that is a raw body, for engine.py. No JSON text starts with it. */
const RAW_MARK = Uint8Array.of(0);
const LENGTH_BYTES = 4;

function rowOf(...parts: Uint8Array[]): Tensors {
  const bytes = concatBytes([new Uint8Array(LENGTH_BYTES), ...parts]);
  new DataView(bytes.buffer).setUint32(0, bytes.length - LENGTH_BYTES, true);
  return { input: { type: 'string', shape: [1], bytes } };
}

export function pythonJsonTask({ model, engine }: TaskContext): Task {
  const { example } = model.settings;
  const examples = example === undefined ? engine.examples : [example, ...engine.examples];
  return {
    example: examples[0] ?? null,
    // Nothing can be guessed of the user's input, so with no examples there is no trial and no batching.
    guessesProbes: examples.length === 0,
    probes: async () => examples.map((input) => rowOf(encodeJson(input))),
    prepare({ format, payload, reply }) {
      if (reply === 'tensors' || (format !== 'json' && format !== 'raw')) {
        throw invalidInput('input', 'JSON, text or bytes', 'tensors');
      }
      return {
        pieces: [format === 'raw' ? rowOf(RAW_MARK, payload) : rowOf(payload)],
        finish([outputs]) {
          if (!outputs?.output) throw new Error('The Python engine gave no output.');
          return { output: outputs.output.bytes.subarray(LENGTH_BYTES) };
        },
      };
    },
  };
}
