import type { Json } from '../../../src/core/json.ts';
import type { ChunkGenerator, Task } from './task.ts';

/** A task whose jobs go to the streamer, and never into a batch. */
export function generatingTask(example: Json, generator: ChunkGenerator): Task {
  return {
    example,
    generator,
    unbatchedBecause: 'it streams its output',
    probes: async () => [],
    prepare() {
      throw new Error('A job that streams was given to the batcher.');
    },
  };
}
