import { expect, it } from 'vitest';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { Batcher } from '../../workers/consumer/batcher.ts';
import { silentLog } from '../support/hub.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';

it("does not put a key's first job behind all that another key has in the slice", async () => {
  const feeds = { x: tensorOf('float32', [1, 1], Float32Array.of(0)) };
  const runner = {
    model: { version: 'v' },
    batching: {},
    engine: { run: async (inputs) => inputs },
    task: { prepare: () => ({ pieces: [feeds], finish: () => ({ output: new Uint8Array() }) }) },
  };
  const ended = [];
  const listener = { onOutcome: ({ id }) => ended.push(id), onSuccess() {}, onBatch() {} };
  const batcher = new Batcher(runner, listener, silentLog);
  const add = (owner, n) => batcher.add({ id: owner + n, owner, priority: 'high', spec: {}, attempts: 0 });
  for (const n of range(4)) add('a', n);
  for (const n of range(2)) add('b', n);
  await until(() => ended.length === 6);
  expect(ended).toEqual(['a0', 'b0', 'a1', 'b1', 'a2', 'a3']);
});
