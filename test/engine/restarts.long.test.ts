import { expect, test } from 'vitest';
import { tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { plus } from '../support/graphs.ts';
import { descendantsOf, isAlive } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { engineOf } from './support.ts';

test('four engines start, infer and stop 50 times, always with exit code 0', async () => {
  async function cycle(threads) {
    const engine = await engineOf(plus(1), { slice: { threads } });
    const { y } = await engine.run({ x: tensorOf('float32', [1, 1], Float32Array.of(threads)) });
    expect([...valuesOf('float32', y)]).toEqual([threads + 1]);
    await engine.stop();
    expect(engine.logged).toMatchObject([{ exitCode: 0 }]);
  }
  for (let round = 0; round < 50; round++) await Promise.all([1, 2, 3, 4].map(cycle));
});

test('the whole server does so 15 times, and leaves nothing behind', async () => {
  const redis = await startRedis();
  for (let round = 0; round < 15; round++) {
    const sluice = await startSluice('serve', {
      redis,
      graphs: { plus: plus(1) },
      config: { slices: { count: 1 } },
    });
    expect((await sluice.predict('plus', { x: [round] })).body).toEqual({ y: [round + 1] });
    const children = descendantsOf(sluice.pid);
    expect(await sluice.stop()).toBe(0);
    expect(children.filter(isAlive)).toEqual([]);
  }
});
