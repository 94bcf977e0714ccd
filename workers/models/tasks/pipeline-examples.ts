// Valid inputs for the tasks that transformers runs.
import { z } from 'zod';
import { type BuiltInTask, mediumOf } from '../../../src/core/input/tasks.ts';
import type { JsonObject } from '../../../src/core/json.ts';
import { readModelJson } from '../model-files.ts';
import { FOUR_PIXELS } from './image/classification.ts';

/** 50 ms of silence: a WAV header for 400 bytes at 8 kHz, and those bytes. */
const SILENCE = `data:audio/wav;base64,UklGRrQBAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YZABAACA${'gICA'.repeat(133)}`;

export const GENERATION_PROBES = [
  'The house is wonderful.',
  'Good morning!',
  'I would like to book a table for two people this evening.',
];

const tokenizerFile = z.object({ added_tokens: z.array(z.object({ content: z.string() })).default([]) });

export async function exampleOf(task: BuiltInTask, folders: string[]): Promise<JsonObject> {
  if (task === 'zero-shot-image-classification')
    return { image: FOUR_PIXELS, candidate_labels: ['a cat', 'a river'] };
  if (mediumOf(task) === 'image') return { image: FOUR_PIXELS };
  if (mediumOf(task) === 'audio') return { audio: SILENCE };
  if (task === 'text-generation') return { text: 'A sluice is', max_new_tokens: 16 };
  if (task !== 'fill-mask') return { text: 'The house is wonderful.' };
  const tokens = (await readModelJson(folders, 'tokenizer.json', tokenizerFile))?.added_tokens ?? [];
  const mask = tokens.find(({ content }) => /^\Wmask\W$/i.test(content))?.content ?? '[MASK]';
  return { text: `The river flows into the ${mask}.` };
}
