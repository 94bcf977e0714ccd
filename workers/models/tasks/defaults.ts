import type { ModelSettings } from '../../../src/core/config/models.ts';
import { messageOf, SetupError } from '../../../src/core/errors.ts';
import { type BuiltInTask, hasOption, readTaskFields } from '../../../src/core/input/tasks.ts';
import type { Json, JsonObject } from '../../../src/core/json.ts';

/** Reads an input's fields, and takes those that it leaves out from the model's `options` and `top_k`. */
export function fieldsReader(task: BuiltInTask, { options, top_k }: ModelSettings) {
  const read = (input: Json) => readTaskFields(task, input) as JsonObject;
  try {
    const defaults = read({ ...(top_k && hasOption(task, 'top_k') && { top_k }), ...options });
    return (input: Json): JsonObject => ({ ...defaults, ...read(input) });
  } catch (error) {
    throw new SetupError(messageOf(error).replace(/^input/, 'options'));
  }
}
