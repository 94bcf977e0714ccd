// Valid inputs for the tasks that transformers runs.

import { z } from 'zod';
import { taskExamples } from '../../../src/core/input/examples.ts';
import type { BuiltInTask } from '../../../src/core/input/tasks.ts';
import type { JsonObject } from '../../../src/core/json.ts';
import { readModelJson } from '../model-files.ts';

export const GENERATION_PROBES = [
  'The house is wonderful.',
  'Good morning!',
  'I would like to book a table for two people this evening.',
];

const tokenizerFile = z.object({ added_tokens: z.array(z.object({ content: z.string() })).default([]) });

export async function exampleOf(task: BuiltInTask, folders: string[]): Promise<JsonObject> {
  if (task !== 'fill-mask') return taskExamples[task];
  const tokens = (await readModelJson(folders, 'tokenizer.json', tokenizerFile))?.added_tokens ?? [];
  const mask = tokens.find(({ content }) => /^\Wmask\W$/i.test(content))?.content ?? '[MASK]';
  return { text: taskExamples[task].text.replace('[MASK]', mask) };
}
