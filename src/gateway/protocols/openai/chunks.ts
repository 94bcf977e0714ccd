// A model may answer with chunks or with a whole completion, and a caller may have asked for the other.
import { invalidInput } from '../../../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../../../core/json.ts';
import { describe } from '../../../core/text.ts';

type Completion = JsonObject & { choices: JsonObject[] };

/** The texts that arrive in pieces. Any other value takes the place of the one before. */
const CONTINUED = ['text', 'content', 'refusal', 'reasoning', 'reasoning_content', 'arguments'];
/** The lists whose items are continued, each by its `index`. Any other list grows. */
const INDEXED = ['choices', 'tool_calls'];

function checked(value: Json): Completion {
  if (isJsonObject(value) && Array.isArray(value.choices) && value.choices.every(isJsonObject))
    return value as Completion;
  // A generator's last chunk may state only its tokens.
  if (isJsonObject(value) && Object.keys(value).join() === 'usage') return { ...value, choices: [] };
  throw invalidInput('model', 'one that answers in OpenAI\'s shape, with "choices"', describe(value));
}

/** Changes `whole`, so that a long stream is joined in linear time. */
function extend(whole: JsonObject, part: JsonObject): void {
  for (const [key, next] of Object.entries(part)) {
    const before = Object.hasOwn(whole, key) ? whole[key] : undefined;
    if (isJsonObject(before) && isJsonObject(next)) extend(before, next);
    else if (Array.isArray(before) && Array.isArray(next)) extendList(before, next, INDEXED.includes(key));
    else if (typeof before === 'string' && typeof next === 'string' && CONTINUED.includes(key))
      whole[key] = before + next;
    else if (key !== '__proto__') whole[key] = next ?? before ?? null;
  }
}

function extendList(whole: Json[], part: Json[], isIndexed: boolean): void {
  for (const next of part) {
    const isContinued = isIndexed && isJsonObject(next);
    const before = isContinued && whole.find((item) => isJsonObject(item) && item.index === next.index);
    if (isContinued && isJsonObject(before)) extend(before, next);
    else whole.push(next);
  }
}

export function completionOf(output: Json): Completion {
  if (!Array.isArray(output) || output.length === 0) return checked(output);
  const whole: Completion = { choices: [] };
  for (const chunk of output) extend(whole, checked(chunk));
  const choices = whole.choices
    .toSorted((a, b) => Number(a.index) - Number(b.index))
    .map(({ delta, ...choice }) =>
      isJsonObject(delta) ? { ...choice, message: { role: 'assistant', content: null, ...delta } } : choice,
    );
  const object = whole.choices.some(({ delta }) => delta) && { object: 'chat.completion' };
  return { ...whole, ...object, choices };
}

export function asChunk(value: Json): Completion {
  const whole = checked(value);
  if (!whole.choices.some(({ message }) => message)) return whole;
  const choices = whole.choices.map(({ message, ...choice }) => {
    const delta = isJsonObject(message) ? { ...message } : {};
    if (Array.isArray(delta.tool_calls))
      delta.tool_calls = delta.tool_calls.map((call, index) => ({ index, ...(isJsonObject(call) && call) }));
    return { ...choice, delta };
  });
  return { ...whole, object: 'chat.completion.chunk', choices };
}
