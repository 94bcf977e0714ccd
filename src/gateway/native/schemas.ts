import { z } from 'zod';
import { invalidInput } from '../../core/errors.ts';
import { isJsonObject, type JsonObject } from '../../core/json.ts';
import { describe } from '../../core/text.ts';

export const text = (expected: string) => z.string({ error: expected });
export const flag = z.boolean({ error: 'true or false' });

/** An option of another server's that would change the answer, and so must not be ignored. */
export const unsupported = (expected: string) => z.null({ error: expected }).optional();

/** zod checks a list's length only after it has reported on every item, so a longer one is cut first. */
export function boundedList<Item extends z.ZodType>(item: Item, max: number, items: string) {
  const error = `a list of at most ${max} ${items}`;
  return z.preprocess(
    (value) => (Array.isArray(value) && value.length > max ? value.slice(0, max + 1) : value),
    z.array(item, { error }).max(max, { error }),
  );
}

/** Unknown keys are tolerated, because Replicate's clients send some. */
export const createPredictionSchema = z.object(
  {
    model: text("a model's name").nullish().describe("The model's name."),
    version: text("a model's version").nullish().describe('A version, which may stand in for `model`.'),
    input: z
      .custom<JsonObject>(isJsonObject, { error: 'an object' })
      .meta({ type: 'object', description: "The input, as the model's task takes it." }),
    webhook: text('a URL').nullish().describe('Where to post the prediction once it is final.'),
    webhook_events_filter: boundedList(text("an event's name"), 16, 'events')
      .refine((events) => events.includes('completed'), {
        error: '"completed" among the events, since Sluice sends no other',
      })
      .nullish(),
    priority: z
      .enum(['high', 'low'], { error: '"high" or "low"' })
      .nullish()
      .describe('By default, high if the caller waits.'),
  },
  { error: 'a JSON object' },
);

const instant = z.iso.datetime({ offset: true, local: true, error: 'a time such as 2030-01-31T12:00:00Z' });

const cursor = text('a cursor')
  .regex(/^\d{1,16}(\.\d{1,9})?$/, { error: 'the cursor of an earlier page' })
  .optional();

export const listFilesSchema = z.object({ cursor });

export const listPredictionsSchema = z.object({
  created_after: instant.optional(),
  created_before: instant.optional(),
  cursor,
});

/** Each of the schema's error texts says what was expected. */
export function validate<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const path = issue?.path ?? [];
  const got = path.reduce<unknown>((parent, key) => (parent as Record<PropertyKey, unknown>)[key], value);
  throw invalidInput(path.join('.') || 'body', issue?.message ?? 'another value', describe(got));
}
