// A task that transformers runs whole. Sluice checks the input, and fetches and decodes what it names.
import type { TaskName } from '../../../src/core/config/models.ts';
import { invalidInput } from '../../../src/core/errors.ts';
import { textInputOf } from '../../../src/core/input/fields.ts';
import { readMediaSource } from '../../../src/core/input/media.ts';
import { type BuiltInTask, mediumOf } from '../../../src/core/input/tasks.ts';
import { readTexts } from '../../../src/core/input/text.ts';
import { encodeJson, type Json, type JsonObject, parseJson, stringifyJson } from '../../../src/core/json.ts';
import { stringsOf, stringTensor, type Tensors, tensorOf } from '../../../src/core/tensor/tensor.ts';
import { readSource } from '../../hooks/image/source.ts';
import { createGuardedHttp } from '../../http/guarded-http.ts';
import { fieldsReader } from './defaults.ts';
import { HookRunner } from './handler/runner.ts';
import { exampleOf, GENERATION_PROBES } from './pipeline-examples.ts';
import type { Prepared, Task, TaskContext, TaskInput } from './task.ts';

/** Those whose texts run as one batch. */
const BATCHED: TaskName[] = ['translation', 'summarization', 'text2text-generation'];
/** Enough to show whether texts disturb each other, and quick to write. */
const PROBE_TOKENS = 8;

const rowOf = (fields: JsonObject): Tensors => ({ fields: stringTensor([1], [stringifyJson(fields)]) });

function prepared(pieces: Tensors[], single: boolean): Prepared {
  return {
    pieces,
    finish(outputs) {
      const texts = outputs.flatMap(({ output }) => (output ? stringsOf(output) : []));
      return {
        output: Buffer.from(single ? (texts[0] ?? '') : `[${texts}]`),
        truncated: outputs.some(({ truncated }) => truncated?.bytes[0]) || undefined,
      };
    },
  };
}

export async function pipelineTask(context: TaskContext, task: BuiltInTask): Promise<Task> {
  const { model, engine, allow } = context;
  const medium = mediumOf(task) ?? 'text';
  const readFields = fieldsReader(task, model.settings);
  const example = model.settings.example ?? (await exampleOf(task, model.folders));
  const http = medium === 'audio' && createGuardedHttp(allow);
  const signature = { inputs: engine.signature.inputs.filter(({ name }) => name === 'media'), outputs: [] };
  const hooks =
    medium === 'image' &&
    (await HookRunner.start({ ...context, engine: { ...engine, signature } }, { recipe: null }));

  async function readMedia(source: string | Uint8Array): Promise<Tensors> {
    if (http) {
      const file = await readSource(source, http, 'audio');
      return { media: tensorOf('uint8', [1, file.length], file) };
    }
    if (!hooks) return {};
    const isRaw = typeof source !== 'string';
    const input = isRaw ? ({ format: 'raw', payload: source } as const) : asInput(source);
    return (await hooks.call('prepare', input)).feeds;
  }

  async function prepare(input: TaskInput): Promise<Prepared> {
    if (input.format === 'tensors' || input.reply === 'tensors')
      throw invalidInput('input', 'JSON or a file', 'tensors');
    const isFile = medium !== 'text' && input.format === 'raw';
    const given = isFile ? {} : medium === 'text' ? textInputOf(input) : parseJson(input.payload);
    const { [medium]: value, ...options } = readFields(given);
    if (medium === 'text') {
      const { texts, single } = readTexts(value);
      return prepared(
        texts.map((text) => rowOf({ text, ...options })),
        single,
      );
    }
    if (task === 'zero-shot-image-classification' && !options.candidate_labels) {
      throw invalidInput('input.candidate_labels', 'a list of labels', 'nothing');
    }
    const media = await readMedia(isFile ? input.payload : readMediaSource(value, medium));
    return prepared([{ ...rowOf(options), ...media }], true);
  }

  const isBatched = BATCHED.includes(task);
  const probe = isBatched
    ? { ...Object(example), text: GENERATION_PROBES, max_new_tokens: PROBE_TOKENS }
    : example;
  return {
    example,
    unbatchedBecause: isBatched ? undefined : `${task} runs one input at a time in transformers`,
    // A translator between many languages refuses any input that names none.
    guessesProbes: task === 'translation' && model.settings.example === undefined,
    probes: async () => (await prepare(asInput(probe))).pieces,
    prepare,
    close: async () => (hooks ? hooks.close() : undefined),
  };
}

const asInput = (value: Json) => ({ format: 'json', payload: encodeJson(value) }) as const;
