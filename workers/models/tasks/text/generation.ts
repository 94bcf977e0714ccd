// Text generation in transformers. Python yields tokens; this ends them at a stop and gives them the caller's form.
import { invalidInput } from '../../../../src/core/errors.ts';
import { type GenerationInput, readGenerationInput, type Sampling } from '../../../../src/core/input/chat.ts';
import { taskExamples } from '../../../../src/core/input/examples.ts';
import { textInputOf } from '../../../../src/core/input/fields.ts';
import { newJobId } from '../../../../src/core/job.ts';
import { encodeJson, type JsonObject, stringifyJson } from '../../../../src/core/json.ts';
import type { Engine } from '../../../engine/engine.ts';
import { readDefaults } from '../defaults.ts';
import { generatingTask } from '../generating.ts';
import { rowOf } from '../python-json.ts';
import type { ChunkGenerator, Task, TaskContext } from '../task.ts';
import { StopStrings } from './stop-strings.ts';

type Stream = NonNullable<Engine['stream']>;
/** What sluice_transformers/generation.py yields. The counts are totals so far. */
type Step = { text: string; prompt_tokens: number; completion_tokens: number; is_cut: boolean };
type Completion = Step & { reason: 'stop' | 'length' };

async function complete(
  stream: Stream,
  prompt: GenerationInput['prompts'][number],
  { stop = [], ...sampling }: Sampling,
  onText: (text: string) => void,
  signal: AbortSignal,
): Promise<Completion> {
  const stops = new StopStrings([stop].flat());
  const stopped = new AbortController();
  let whole: Step = { text: '', prompt_tokens: 0, completion_tokens: 0, is_cut: false };
  function onStep(chunk: string): void {
    if (stops.isStopped) return;
    const step: Step = JSON.parse(chunk);
    const text = stops.push(step.text);
    whole = { ...step, text: whole.text + text };
    if (text) onText(text);
    if (stops.isStopped) stopped.abort();
  }
  signal.throwIfAborted();
  await stream(rowOf(encodeJson({ prompt, ...sampling })), onStep, AbortSignal.any([signal, stopped.signal]));
  if (stops.held) onText(stops.held);
  return {
    ...whole,
    text: whole.text + stops.held,
    reason: whole.is_cut && !stops.isStopped ? 'length' : 'stop',
  };
}

/** The chunks of one call. Each method gives none or one. */
interface Chunks {
  text(index: number, text: string): unknown;
  end(index: number, completion: Completion): unknown;
  usage?(usage: JsonObject): unknown;
}

const outputOf = ({ text }: Completion) => ({ generated_text: text });

function chunksOf({ form, single }: GenerationInput, model: string): Chunks {
  if (form === 'text')
    return { text: (_, text) => single && text, end: (_, whole) => !single && outputOf(whole) };
  const isChat = form === 'messages';
  const head = {
    id: `${isChat ? 'chatcmpl' : 'cmpl'}-${newJobId()}`,
    object: isChat ? 'chat.completion.chunk' : 'text_completion',
    created: Math.floor(Date.now() / 1000),
    model,
  };
  let role: string | undefined = 'assistant';
  function chunk(index: number, text: string, finish_reason: string | null) {
    const content = isChat ? { delta: { role, content: text } } : { text };
    role = undefined;
    return { ...head, choices: [{ index, ...content, logprobs: null, finish_reason }] };
  }
  return {
    text: (index, text) => chunk(index, text, null),
    end: (index, { reason }) => chunk(index, '', reason),
    usage: (usage) => ({ ...head, choices: [], usage }),
  };
}

export function textGenerationTask({ model }: TaskContext, stream: Stream): Task {
  const defaults = readDefaults('text-generation', model.settings);

  const generate: ChunkGenerator['generate'] = async (given, emit, signal) => {
    if (given.reply) throw invalidInput('input', 'JSON or text', 'tensors');
    const input = readGenerationInput(textInputOf(given));
    const chunks = chunksOf(input, model.name);
    const send = (chunk: unknown) => chunk && emit(stringifyJson(chunk));
    const completions: Completion[] = [];
    let [tokens, outputTokens] = [0, 0];
    for (const [index, prompt] of input.prompts.entries()) {
      const onText = (text: string) => send(chunks.text(index, text));
      const completion = await complete(stream, prompt, { ...defaults, ...input.sampling }, onText, signal);
      send(chunks.end(index, completion));
      completions.push(completion);
      tokens += completion.prompt_tokens;
      outputTokens += completion.completion_tokens;
    }
    const usage = {
      prompt_tokens: tokens,
      completion_tokens: outputTokens,
      total_tokens: tokens + outputTokens,
    };
    send(chunks.usage?.(usage));

    const outputs = completions.map(outputOf);
    return {
      tokens,
      outputTokens,
      truncated: completions.some(({ reason }) => reason === 'length') || undefined,
      output: input.form === 'text' ? encodeJson(input.single ? outputs[0] : outputs) : undefined,
    };
  };
  return generatingTask(model.settings.example ?? taskExamples['text-generation'], {
    concurrency: 1,
    generate,
  });
}
