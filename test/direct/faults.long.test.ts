import { expect, it } from 'vitest';
import { plus } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { cpuMsOf, signal, until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { directCalls } from './support.ts';

const faults = ['consumer.js', 'engine.js'].flatMap((program) =>
  ['SIGKILL', 'SIGSTOP'].flatMap((name) => [1, 2].map((count) => [name, program, count])),
);

it.each(faults)(
  'none of 64 callers on the direct path fails after %s to %s, of %i',
  async (name, program, count) => {
    const config = { slices: { count, share_cores: true } };
    const sluice = await startSluice('serve', { config, graphs: { plus: plus(1) } });
    const wrong = [];
    let isOver = false;
    const callers = range(64).map(async (caller) => {
      for (let n = caller; !isOver && n < 10_000_000; n += 64) {
        const { status, body } = await sluice.predict('plus', { x: [n] });
        if (status !== 200 || body.y[0] !== n + 1) wrong.push({ n, status, body });
      }
    });
    await until(async () => (await directCalls(sluice, 'plus')) > 1000);
    const [busiest] = sluice.pidsOf(program).sort((a, b) => cpuMsOf(b) - cpuMsOf(a));
    signal(busiest, name);

    const before = await directCalls(sluice, 'plus');
    await until(async () => (await directCalls(sluice, 'plus')) > before + 1000);
    isOver = true;
    await Promise.all(callers);
    expect(wrong).toEqual([]);
    await sluice.killAll();
  },
);
