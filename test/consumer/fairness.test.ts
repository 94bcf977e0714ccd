import { expect, it } from 'vitest';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { Batcher } from '../../workers/consumer/batcher.ts';
import { ModelLoop } from '../../workers/consumer/model-loop.ts';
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

it('does not look idle, and so give way to a rival, while its first claim is still on its way', async () => {
  const replies = [];
  const lease = { settleAndClaim: () => new Promise((resolve) => replies.push(resolve)), leave() {} };
  const loop = new ModelLoop(lease, { batching: {}, task: {} }, { onIdle() {} }, { log: silentLog });
  await until(() => replies.length === 1);
  expect([loop.isIdle, loop.heldMs(performance.now() + 500)]).toEqual([false, 0]);
  replies[0]({ jobs: [], parked: true });
  await until(() => loop.isIdle);
  loop.close();
  await loop.done;
});
