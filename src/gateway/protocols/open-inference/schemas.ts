import { z } from 'zod';
import type { Json } from '../../../core/json.ts';
import { limits } from '../../../core/limits.ts';
import { datatypes } from '../../../core/tensor/datatypes.ts';
import { boundedList, flag, text, unsupported } from '../../http/validation.ts';

/** A decoder with a cache for each layer has a few hundred. */
const TENSORS_MAX = 4096;

const object = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape, { error: 'an object' });
const whole = z.int({ error: 'a whole number' }).min(0, { error: 'zero or more' });
/** Clients say "no limit" with the largest 64-bit integer. */
const saturating = z.preprocess(
  (value) => (typeof value === 'bigint' && value > 0n ? Number.MAX_SAFE_INTEGER : value),
  whole,
);
const noSharedMemory = unsupported('no shared memory, since the model may run on another host');

const input = object({
  name: text("the input's name"),
  datatype: z.enum(datatypes, { error: `one of ${datatypes.join(', ')}` }),
  shape: boundedList(whole, limits.jsonDepthMax, 'dimensions'),
  data: z
    .custom<Json[]>(Array.isArray, { error: 'a list' })
    .meta({ type: 'array', description: 'Row-major: flat, or nested as `shape` says.' })
    .optional(),
  parameters: object({
    binary_data_size: whole.optional().describe('How many of the bytes after the JSON are this tensor.'),
    shared_memory_region: noSharedMemory,
  }).nullish(),
});

const output = object({
  name: text("the output's name"),
  parameters: object({
    binary_data: flag.optional(),
    classification: whole.optional().describe('Give this many "value:index" strings instead, highest first.'),
    shared_memory_region: noSharedMemory,
  }).nullish(),
});

export const inferRequestSchema = object({
  id: text('a string').nullish().describe('Echoed on the reply.'),
  inputs: boundedList(input, TENSORS_MAX, 'tensors'),
  outputs: boundedList(output, TENSORS_MAX, 'outputs').nullish().describe('By default, all of them.'),
  parameters: object({
    binary_data_output: flag.optional(),
    priority: saturating.optional().describe('0 and 1 are high; any larger number is low.'),
    timeout: saturating.optional().describe('A deadline in microseconds; 0 is none.'),
    sequence_id: z.literal([0, ''], { error: 'no sequence, since Sluice keeps no state' }).optional(),
  }).nullish(),
});
export type InferRequest = z.output<typeof inferRequestSchema>;

export const repositoryIndexSchema = object({
  ready: flag.optional().describe('List only the models that can serve.'),
});
