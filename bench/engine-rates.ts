// Compares models on one server by their engines' CPU time, which other load on the machine disturbs least.
import { range } from '../test/support/loops.ts';
import { commandOf, cpuMsOf } from '../test/support/processes.ts';
import { percentile } from './load.ts';

const ROUNDS = 3;

/** By model, the median requests a CPU second over rounds taken in turn, and its replies. */
export async function engineRates({ sluice, answers }, names, inputs) {
  const replies = {};
  const spentMs = Object.fromEntries(names.map((name) => [name, []]));
  for (const _ of range(ROUNDS)) {
    for (const name of names) {
      await sluice.predict(name, inputs[0]);
      const engine = sluice.pidsOf('engine.js').find((pid) => commandOf(pid).trim().endsWith(name));
      const before = cpuMsOf(engine);
      replies[name] = await answers(name);
      spentMs[name].push(cpuMsOf(engine) - before);
    }
  }
  const rates = names.map((name) => [name, (1000 * inputs.length) / percentile(spentMs[name], 0.5)]);
  return { rates: Object.fromEntries(rates), replies };
}
