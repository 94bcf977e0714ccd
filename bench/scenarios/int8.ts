// What `precision = "int8"` gains and costs on three real models. Speed is by the engines' CPU time.
import { cosines, mean, sameBest, sameOrder, serveBoth, workloads } from '../../test/derive/pretrained.ts';
import { cleanUp } from '../../test/support/processes.ts';
import { engineRates } from '../engine-rates.ts';
import { report } from '../report.ts';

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
  const served = await serveBoth(workload);
  const { rates, replies } = await engineRates(served, ['float32', 'int8'], workload.inputs);
  const { float32, int8 } = rates;
  const rows = [
    ['float32, requests a CPU second', float32],
    ['int8, requests a CPU second', int8],
    ['int8 ÷ float32', int8 / float32],
    ...(await agreements[task](replies, served.answers)),
  ];
  await cleanUp();
  return rows.map(([what, ...rest]) => [`${task}: ${what}`, ...rest]);
}

export default async function run() {
  const rows = [];
  for (const [task, workload] of Object.entries(workloads)) rows.push(...(await measure(task, workload)));
  return report(rows);
}
