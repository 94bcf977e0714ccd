// The three inputs of a text-generation model: its task's own `text`, and OpenAI's `messages` or `prompt`.
import { invalidInput } from '../errors.ts';
import { isJsonObject, type Json, type JsonObject, stringifyJson } from '../json.ts';
import { limits } from '../limits.ts';
import { describe } from '../text.ts';
import { readTaskFields, type TaskFields } from './tasks.ts';
import { readTexts } from './text.ts';

export type Message = { role: string; content: string };
export type Sampling = Omit<TaskFields<'text-generation'>, 'text'>;

export interface GenerationInput {
  form: 'text' | 'messages' | 'prompt';
  /** Each gets a completion of its own. */
  prompts: (string | Message[])[];
  single: boolean;
  sampling: Sampling;
}

/** These say how to deliver or record a call, and not what to answer. */
const ENVELOPE = ['model', 'stream', 'stream_options', 'user', 'metadata', 'store', 'parallel_tool_calls'];
/** Options that are taken only at the value, as JSON, which changes nothing. */
const NEUTRAL = new Map(
  Object.entries({
    n: '1',
    best_of: '1',
    echo: 'false',
    logprobs: 'false',
    logit_bias: '{}',
    suffix: '""',
    tools: '[]',
    tool_choice: '"none"',
    response_format: '{"type":"text"}',
  }),
);
const ROLES = ['system', 'developer', 'user', 'assistant'];

function readContent(content: Json | undefined, field: string): string {
  if (typeof content === 'string') return content;
  const texts = Array.isArray(content) ? content.map((part) => isJsonObject(part) && part.text) : undefined;
  if (texts?.every((text) => typeof text === 'string')) return texts.join('\n');
  throw invalidInput(field, 'a string, or a list of text parts', describe(content));
}

function readMessages(messages: Json | undefined): Message[] {
  if (!Array.isArray(messages) || messages.length === 0 || messages.length > limits.itemsPerJobMax)
    throw invalidInput('messages', `a list of 1 to ${limits.itemsPerJobMax} messages`, describe(messages));
  return messages.map((message, index) => {
    const field = `messages[${index}]`;
    if (!isJsonObject(message)) throw invalidInput(field, 'a role and content', describe(message));
    const { role, content, tool_calls: calls } = message;
    if (typeof role !== 'string' || !ROLES.includes(role))
      throw invalidInput(`${field}.role`, `one of ${ROLES.join(', ')}`, describe(role));
    if (Array.isArray(calls) && calls.length > 0)
      throw invalidInput(`${field}.tool_calls`, 'none, since this model has no tools', describe(calls));
    return {
      role: role === 'developer' ? 'system' : role,
      content: readContent(content, `${field}.content`),
    };
  });
}

/** Gives OpenAI's options their task's names, and refuses those that would have to be ignored. */
function optionsIn(body: JsonObject): JsonObject {
  const options = Object.entries(body).flatMap(([name, value]): [string, Json][] => {
    const neutral = NEUTRAL.get(name);
    if (value === null || ENVELOPE.includes(name) || neutral === stringifyJson(value)) return [];
    if (neutral) throw invalidInput(name, `${neutral}, since this model supports no other`, describe(value));
    return [[['max_tokens', 'max_completion_tokens'].includes(name) ? 'max_new_tokens' : name, value]];
  });
  return Object.fromEntries(options);
}

export function readGenerationInput(input: Json): GenerationInput {
  const form = (['messages', 'prompt'] as const).find((name) => isJsonObject(input) && name in input);
  if (!form || !isJsonObject(input)) {
    const { text, ...sampling } = readTaskFields('text-generation', input);
    const { texts, single } = readTexts(text);
    return { form: 'text', prompts: texts, single, sampling };
  }
  const { [form]: given, ...rest } = input;
  const { text, ...sampling } = readTaskFields('text-generation', optionsIn(rest));
  if (text !== undefined) throw invalidInput('text', `none beside ${form}`, describe(text));
  const prompts = form === 'messages' ? [readMessages(given)] : readTexts(given, 'prompt').texts;
  return { form, prompts, single: prompts.length === 1, sampling };
}
