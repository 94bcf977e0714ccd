import { z } from 'zod';
import { limits } from '../../../core/limits.ts';
import { boundedList, text } from '../../http/validation.ts';

const item = z
  .string({
    // Those are ids of OpenAI's tokenizer, which mean nothing to this model.
    error: ({ input }) =>
      typeof input === 'number' || Array.isArray(input)
        ? 'text, not token ids (in LangChain, set check_embedding_ctx_length=False)'
        : 'a string',
  })
  .regex(/\S/, { error: 'some text' });

export const embeddingsRequestSchema = z.object(
  {
    model: text("a model's name"),
    input: z
      .preprocess(
        (value) => (typeof value === 'string' ? [value] : value),
        boundedList(item, limits.itemsPerJobMax, 'strings'),
      )
      .refine((texts) => texts.length > 0, { error: 'at least one text' })
      .describe('A text, or a list of texts.'),
    prompt_name: text("a prompt's name").nullish().describe("One of the model's own prompts."),
    encoding_format: z.enum(['float', 'base64'], { error: '"float" or "base64"' }).nullish(),
    dimensions: z
      .int({ error: 'a whole number' })
      .min(1, { error: '1 or more' })
      .nullish()
      .describe('Cut each vector to this length, and scale it to unit length.'),
  },
  { error: 'a JSON object' },
);
