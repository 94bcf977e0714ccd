// A valid input for each built-in task: for the warm-up, and for the playground even before a model has loaded.
import type { JsonObject } from '../json.ts';
import type { BuiltInTask } from './tasks.ts';

const FOUR_PIXELS =
  'data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAACXBIWXMAAAPoAAAD6AG1e1JrAAAAFklEQVQImWO4o6Hx4YQGg8aCAI2AOwAnvgV5+mrtXAAAAABJRU5ErkJggg==';
/** 50 ms of silence: a WAV header for 400 bytes at 8 kHz, and those bytes. */
const SILENCE = `data:audio/wav;base64,UklGRrQBAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YZABAACA${'gICA'.repeat(133)}`;

const picture = { image: FOUR_PIXELS };
const sound = { audio: SILENCE };
const sentence = { text: 'The house is wonderful.' };

export const taskExamples = {
  embedding: { text: 'A sluice holds the water back.' },
  rerank: {
    query: 'What does a sluice do?',
    documents: ['Herons eat fish.', 'A sluice is a gate that controls the flow of water.'],
  },
  'text-classification': { text: 'The new gate works beautifully.' },
  'zero-shot-classification': {
    text: 'The river rose overnight, and the road is closed.',
    candidate_labels: ['weather', 'sport', 'cooking'],
  },
  'token-classification': { text: 'Ada Lovelace wrote to the Royal Society from London.' },
  'question-answering': {
    question: 'What does a sluice control?',
    context: 'A sluice is a sliding gate that controls the flow of water in a channel.',
  },
  'image-classification': picture,
  'fill-mask': { text: 'The river flows into the [MASK].' },
  translation: sentence,
  summarization: sentence,
  'text2text-generation': sentence,
  'text-generation': { text: 'A sluice is', max_new_tokens: 16 },
  'object-detection': picture,
  'zero-shot-image-classification': { ...picture, candidate_labels: ['a cat', 'a river'] },
  'image-feature-extraction': picture,
  'image-to-text': picture,
  'automatic-speech-recognition': sound,
  'audio-classification': sound,
} satisfies Record<BuiltInTask, JsonObject>;
