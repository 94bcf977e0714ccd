// A vector for each text, as sentence-transformers would give it.

import { SetupError, SluiceError } from '../../../../src/core/errors.ts';
import { taskExamples } from '../../../../src/core/input/examples.ts';
import { textInputOf } from '../../../../src/core/input/fields.ts';
import { readTaskFields } from '../../../../src/core/input/tasks.ts';
import { readTexts } from '../../../../src/core/input/text.ts';
import { encodeJson } from '../../../../src/core/json.ts';
import { encodeFrame } from '../../../../src/core/tensor/frame.ts';
import { type Tensors, tensorOf } from '../../../../src/core/tensor/tensor.ts';
import { tensorToJson } from '../../../../src/core/tensor/to-json.ts';
import { quote, suggest } from '../../../../src/core/text.ts';
import { floatsOf } from '../floats.ts';
import type { Task, TaskContext } from '../task.ts';
import { loadModules, readLibraryConfig } from './embedding-modules.ts';
import { loadEncoder, PROBE_TEXTS } from './encoder.ts';
import { joinVectors, poolings } from './pooling.ts';

/** The graph's own pooled output if it has one, unless settings ask for what only its tokens can give. */
function chooseOutput({ engine, model: { settings } }: TaskContext): { name: string; pooled: boolean } {
  const outputs = engine.signature.outputs.filter(({ name }) => name !== 'logits');
  function find(names: string[], rank: number) {
    const [only, another] = outputs;
    const isAlone = !another && only?.shape?.length === rank;
    return isAlone ? only : outputs.find(({ name }) => names.includes(name));
  }
  const tokens = find(['last_hidden_state', 'token_embeddings'], 3);
  const pooled = find(['sentence_embedding', 'text_embeds'], 2);
  if (tokens && (!pooled || settings.pooling || settings.normalize === false)) {
    return { name: tokens.name, pooled: false };
  }
  if (pooled && !settings.pooling) return { name: pooled.name, pooled: true };
  throw new SetupError(
    pooled
      ? `The graph's output "${pooled.name}" is already pooled. Remove \`pooling\`.`
      : 'An embedding model needs the output "last_hidden_state" or "sentence_embedding". Export it with one, or set `task`.',
  );
}

/** A graph of fixed width has padding even in a piece's own feeds. */
function tokensIn({ input_ids: ids, attention_mask: mask }: Tensors): number {
  let count = ids?.shape[1] ?? 0;
  const step = (mask?.bytes.length ?? 0) / count;
  while (mask?.bytes[(count - 1) * step] === 0) count--;
  return count;
}

export async function embeddingTask(context: TaskContext): Promise<Task> {
  const { model } = context;
  const output = chooseOutput(context);
  const { modes, poolsPrompt, steps } = await loadModules(model, output.pooled);
  const { prompt, prompts, dimensions } = await readLibraryConfig(model.folders);
  const { tokenizer, tokensMax, padding, prepare } = await loadEncoder(context, 1);
  // Pooling sees only a piece's feeds, and has to know how many of its tokens are a prompt to leave out.
  const skippedIn = new WeakMap<Uint8Array, number>();
  const skippedFor = (opening: string) => (opening && !poolsPrompt ? tokenizer.lengthOfOpening(opening) : 0);
  const poolsWrongly = 'The graph pools its prompt, which the files say to leave out. Set `pooling`.';
  if (output.pooled && skippedFor(prompt) > 0) throw new SetupError(poolsWrongly);

  function promptNamed(name: string): string {
    const found = prompts.get(name);
    if (found !== undefined && !(output.pooled && skippedFor(found) > 0)) return found;
    const cause = found
      ? poolsWrongly
      : `this model has no prompt ${quote(name)}. ${suggest(name, [...prompts.keys()])}`;
    throw new SluiceError('invalid_input', `input.prompt_name: ${cause}`, { field: 'input.prompt_name' });
  }

  async function prepareTexts(texts: string[], opening: string, finish: (outputs: Tensors[]) => Uint8Array) {
    const prepared = await prepare(texts, (text) => tokenizer.encode(opening + text, tokensMax), finish);
    const skipped = skippedFor(opening);
    for (const { input_ids: ids } of skipped > 0 ? prepared.pieces : [])
      if (ids) skippedIn.set(ids.bytes, skipped);
    return prepared;
  }

  function pool(outputs: Tensors, feeds: Tensors): Float32Array {
    const tensor = outputs[output.name];
    const vectors = floatsOf(tensor);
    // A copy, so that the batch's whole output can be freed.
    if (output.pooled) return vectors.slice();
    const end = tokensIn(feeds);
    const skipped = (feeds.input_ids && skippedIn.get(feeds.input_ids.bytes)) ?? 0;
    const tokens = { vectors, width: tensor?.shape[2] ?? 0, start: Math.min(skipped, end - 1), end };
    return joinVectors(modes.map((mode) => poolings[mode](tokens)));
  }

  return {
    example: model.settings.example ?? taskExamples.embedding,
    padding,
    probes: async () => (await prepareTexts(PROBE_TEXTS, prompt, encodeJson)).pieces,
    reduce(outputs, feeds) {
      const whole = steps.reduce((vector, step) => step(vector), pool(outputs, feeds));
      const vector = dimensions ? whole.subarray(0, dimensions) : whole;
      return { embedding: tensorOf('float32', [1, vector.length], vector) };
    },
    prepare(input) {
      const { text, prompt_name: name } = readTaskFields('embedding', textInputOf(input));
      const { texts, single } = readTexts(text);
      return prepareTexts(texts, name === undefined ? prompt : promptNamed(name), (outputs) => {
        const values = joinVectors(outputs.map(({ embedding }) => floatsOf(embedding)));
        const embedding = tensorOf('float32', [texts.length, values.length / texts.length], values);
        if (input.reply === 'tensors') return encodeFrame({ embedding });
        return encodeJson(tensorToJson(single ? { ...embedding, shape: [values.length] } : embedding));
      });
    },
  };
}
