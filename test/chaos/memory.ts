// The soak's measurements.
import { memoryOf } from '../../workers/process/memory.ts';
import { commandOf, descendantsOf } from '../support/processes.ts';
import { judgeMemory } from './check.ts';

const MiB = 2 ** 20;
const SAMPLES = 200;

/** Samples until the returned function is called, which gives a verdict for each process and for Redis's data. */
export function watchMemory({ redis, gateways, hosts }, durationMs) {
  const series = new Map();
  const note = (name, bytes) => series.set(name, [...(series.get(name) ?? []), bytes]);
  let rounds = 0;

  const timer = setInterval(async () => {
    rounds++;
    for (const { name, sluice } of [...gateways, ...hosts]) {
      for (const pid of [sluice.pid, ...descendantsOf(sluice.pid)]) {
        const program = /dist\/(\w+)\.js/.exec(commandOf(pid))?.[1];
        if (program) note(`${name}: ${program} (${pid})`, memoryOf(pid).now);
      }
    }
    note('redis: process', memoryOf(redis.process.pid).now);
    note('redis: data', Number(/^used_memory:(\d+)/m.exec(await redis.client.info('memory'))[1]));
  }, durationMs / SAMPLES);

  return () => {
    clearInterval(timer);
    return [...series].map(([name, samples]) => {
      const { before, after, level } = judgeMemory(samples, name === 'redis: data' ? MiB : 8 * MiB);
      // A process that was replaced would hide its growth.
      const lasted = samples.length > 0.75 * rounds;
      const inMiB = (bytes) => Number((bytes / MiB).toFixed(1));
      return {
        name,
        'second quarter, MiB': inMiB(before),
        'last quarter, MiB': inMiB(after),
        level: level && lasted,
      };
    });
  };
}
