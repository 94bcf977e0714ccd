import { z } from 'zod';
import { isRecordList } from '../../../core/input/records.ts';
import { isJsonObject, type JsonObject } from '../../../core/json.ts';
import { boundedList, cursor, text } from '../../http/validation.ts';

/** Unknown keys are tolerated, because Replicate's clients send some. */
export const createPredictionSchema = z.object(
  {
    model: text("a model's name").nullish().describe("The model's name."),
    version: text("a model's version").nullish().describe('A version, which may stand in for `model`.'),
    input: z
      .custom<JsonObject | JsonObject[]>((input) => isJsonObject(input) || isRecordList(input), {
        error: 'an object, or a list of records',
      })
      .meta({ type: ['object', 'array'], description: "The input, as the model's task takes it." }),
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

export const listPredictionsSchema = z.object({
  created_after: instant.optional(),
  created_before: instant.optional(),
  cursor,
});
