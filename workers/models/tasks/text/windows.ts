// What the tasks that find spans share: a long text is read whole, in windows that overlap.
import { invalidInput, messageOf, SetupError } from '../../../../src/core/errors.ts';
import { textInputFor } from '../../../../src/core/input/check.ts';
import type { BuiltInTask } from '../../../../src/core/input/tasks.ts';
import { encodeJson, type Json } from '../../../../src/core/json.ts';
import { mapTensors, type Tensor } from '../../../../src/core/tensor/tensor.ts';
import { fieldsReader } from '../defaults.ts';
import type { Prepared, Task, TaskContext } from '../task.ts';
import { tensorTask } from '../tensor.ts';
import { type Encoder, PROBE_TEXTS } from './encoder.ts';
import type { Token } from './offsets.ts';
import type { Encoding } from './tokenizer.ts';

/** As in transformers' pipelines. */
const OVERLAP_TOKENS = 128;
/** Fifty pages or so. A text is tokenized in one go, on the event loop that renews leases. */
const CHARS_MAX = 100_000;
/** Two for each text of the longest list. */
export const WINDOWS_MAX = 4096;

export interface Window {
  tokens: Token[];
  /** Its `offset` is where `tokens` start. */
  encoding: Encoding & { offset: number };
}

/** Each has up to `room` tokens. The overlap is at most half of one, so that their number is bounded. */
export function windowsOf<T>(tokens: T[], room: number): T[][] {
  const step = room - Math.min(OVERLAP_TOKENS, Math.floor(room / 2));
  const count = 1 + Math.max(0, Math.ceil((tokens.length - room) / step));
  return Array.from({ length: count }, (_, index) => tokens.slice(index * step, index * step + room));
}

export function tokenReader({ tokenizer }: Encoder): (text: string, field: string) => Token[] {
  let read: (text: string) => Token[];
  try {
    read = tokenizer.offsetReader();
  } catch (error) {
    throw new SetupError(
      `Cannot use the model's tokenizer: ${messageOf(error)}. Serve it from a .py source.`,
    );
  }
  return (text, field) => {
    if (text.length <= CHARS_MAX) return read(text);
    throw invalidInput(field, `at most ${CHARS_MAX} characters (send it in parts)`, String(text.length));
  };
}

/** Cuts axis 1 back to `length`, into a copy, so that the batch's whole output can be freed. */
function withoutPadding(tensor: Tensor, length: number): Tensor {
  const [rows = 0, width = 0, ...inner] = tensor.shape;
  if (width <= length) return tensor;
  const rowBytes = tensor.bytes.length / rows;
  const kept = Array.from({ length: rows }, (_, row) =>
    tensor.bytes.subarray(row * rowBytes, row * rowBytes + (rowBytes / width) * length),
  );
  return { ...tensor, shape: [rows, length, ...inner], bytes: new Uint8Array(Buffer.concat(kept)) };
}

export function spanTask(
  context: TaskContext,
  { tokenizer, tokensMax, padding, prepare }: Encoder,
  parts: { name: BuiltInTask; example: Json; prepare(input: Json): Promise<Prepared> },
): Task {
  const tensors = tensorTask(context);
  const readFields = fieldsReader(parts.name, context.model.settings);
  // Such as a pooled vector, which a caller who sends token ids gets too.
  const hasFixedWidth = (output: string) =>
    context.engine.signature.outputs.some(
      ({ name, shape }) => name === output && typeof shape?.[1] === 'number',
    );
  return {
    example: context.model.settings.example ?? parts.example,
    padding,
    probes: async () =>
      (await prepare(PROBE_TEXTS, (text) => tokenizer.encode(text, tokensMax), encodeJson)).pieces,
    reduce: (outputs, feeds) =>
      mapTensors(outputs, (tensor, name) =>
        hasFixedWidth(name) ? tensor : withoutPadding(tensor, feeds.input_ids?.shape[1] ?? 0),
      ),
    prepare(input) {
      const value = textInputFor(parts.name, input);
      return value === undefined ? tensors.prepare(input) : parts.prepare(readFields(value));
    },
  };
}
