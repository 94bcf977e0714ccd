// From cold, a rate that the model can serve is never refused.
import { latency, openLoop, succeeded } from '../load.ts';
import { report } from '../report.ts';
import { call, capacityOf, serveSteady } from '../simulated.ts';

export default async function run() {
  const measured = await serveSteady();
  const capacity = await capacityOf(measured);
  await measured.stop();

  const { port } = await serveSteady();
  const samples = await openLoop({ port, request: call, perSecond: 0.9 * capacity, ms: 60_000 });
  const refused = samples.filter((sample) => !succeeded(sample)).length;
  return report([
    ['Capacity, jobs a second', capacity],
    ['Poisson arrivals at 90%, in a minute', samples.length],
    ['Refused', refused, 'none', refused === 0],
    ['p50 ms', latency(samples, 0.5)],
    ['p99 ms', latency(samples, 0.99)],
  ]);
}
