import { z } from 'zod';
import type { Json } from '../json.ts';
import { count, duration, size } from '../units.ts';

/** One script cancels all the steps of a pipeline. */
const STEPS_MAX = 10_000;

export const pipelineSettings = z.strictObject({
  source: z
    .string()
    .min(1)
    .describe('A JavaScript or TypeScript module whose default export is the function.'),
  options: z.record(z.string(), z.custom<Json>()).default({}).describe('Passed to the function.'),
  example: z.custom<Json>().optional().describe('An input for `/v1/models` and the playground.'),
  concurrency: count.default(512).describe('The most calls that one host runs at once.'),
  max_steps: count
    .max(STEPS_MAX)
    .default(1000)
    .describe('The most steps of one call, with those of the pipelines that it calls. Up to 10,000.'),
  reserve: size.prefault('64KiB').describe("The room in the queue that is set aside for one call's steps."),
  timeout: duration
    .prefault('30s')
    .describe('The longest the function may go on while it waits for no step.'),
  memory: size.prefault('2GiB').describe('The most memory that its process may hold.'),
});
export type PipelineSettings = z.output<typeof pipelineSettings>;
