// What `precision = "int8"` gains and costs on three real models. Speed is by the engines' CPU time.
import { cosines, mean, sameBest, sameOrder, serveBoth, workloads } from '../../test/derive/pretrained.ts';
import { range } from '../../test/support/loops.ts';
import { cleanUp, commandOf, cpuMsOf } from '../../test/support/processes.ts';
import { percentile } from '../load.ts';
import { report } from '../report.ts';

const ROUNDS = 3;

const atLeast = (what, figure, target) => [what, figure.toFixed(4), `${target} or more`, figure >= target];

const agreements = {
  async embedding({ float32, int8 }, answers) {
    const toOriginal = cosines(float32, int8);
    return [
      atLeast('cosine to float32, mean', mean(toOriginal), 0.998),
      atLeast('cosine to float32, least', Math.min(...toOriginal), 0.99),
      atLeast('alone against batched, least', Math.min(...cosines(await answers('int8', 1), int8)), 0.9999),
    ];
  },
  rerank: ({ float32, int8 }) => [
    ['pairs in the same order, %', 100 * sameOrder(float32, int8)],
    ['the same best document, %', 100 * sameBest(float32, int8, 'index')],
  ],
  classification: ({ float32, int8 }) => [['the same label, %', 100 * sameBest(float32, int8, 'label')]],
};

async function measure(task, workload) {
  const { sluice, answers } = await serveBoth(workload);
  const replies = {};
  const spentMs = { float32: [], int8: [] };
  for (const _ of range(ROUNDS)) {
    for (const name of Object.keys(spentMs)) {
      await sluice.predict(name, workload.inputs[0]);
      const engine = sluice.pidsOf('engine.js').find((pid) => commandOf(pid).trim().endsWith(name));
      const before = cpuMsOf(engine);
      replies[name] = await answers(name);
      spentMs[name].push(cpuMsOf(engine) - before);
    }
  }
  const [float32, int8] = Object.values(spentMs).map(
    (ms) => (1000 * workload.inputs.length) / percentile(ms, 0.5),
  );
  const rows = [
    ['float32, requests a CPU second', float32],
    ['int8, requests a CPU second', int8],
    ['int8 ÷ float32', int8 / float32],
    ...(await agreements[task](replies, answers)),
  ];
  await cleanUp();
  return rows.map(([what, ...rest]) => [`${task}: ${what}`, ...rest]);
}

export default async function run() {
  const rows = [];
  for (const [task, workload] of Object.entries(workloads)) rows.push(...(await measure(task, workload)));
  return report(rows);
}
