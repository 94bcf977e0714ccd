import type { ModelSettings } from '../../../src/core/config/models.ts';
import { messageOf, SetupError } from '../../../src/core/errors.ts';
import { type BuiltInTask, hasOption, readTaskFields } from '../../../src/core/input/tasks.ts';
import type { Json, JsonObject } from '../../../src/core/json.ts';

/** The fields that the model's `options` and `top_k` give an input that leaves them out. */
export function readDefaults(task: BuiltInTask, { options, top_k }: ModelSettings): JsonObject {
  try {
    return readTaskFields(task, {
      ...(top_k && hasOption(task, 'top_k') && { top_k }),
      ...options,
    }) as JsonObject;
  } catch (error) {
    throw new SetupError(messageOf(error).replace(/^input/, 'options'));
  }
}

export function fieldsReader(task: BuiltInTask, settings: ModelSettings): (input: Json) => JsonObject {
  const defaults = readDefaults(task, settings);
  return (input) => ({ ...defaults, ...(readTaskFields(task, input) as JsonObject) });
}
