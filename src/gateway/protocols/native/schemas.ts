import { z } from 'zod';
import { isRecordList } from '../../../core/input/records.ts';
import { isJsonObject, type JsonObject } from '../../../core/json.ts';
import { boundedList, text } from '../../http/validation.ts';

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
    metadata: z.unknown().optional().describe('Any JSON, to be echoed on the prediction.'),
    delay: z
      .union([z.number(), z.string()], { error: 'seconds or a duration such as "1h30m"' })
      .nullish()
      .describe('Puts its start off: seconds, or a duration such as `1h30m`.'),
    priority: z
      .enum(['high', 'low'], { error: '"high" or "low"' })
      .nullish()
      .describe('By default, high if the caller waits.'),
  },
  { error: 'a JSON object' },
);
