// Three times the capacity, from callers who hang up after a second, and then half of it.
import { setTimeout as delay } from 'node:timers/promises';
import { latency, openLoop, rate } from '../load.ts';
import { report } from '../report.ts';
import { call, capacityOf, serveSteady } from '../simulated.ts';

const OVERLOAD_MS = 30_000;

export default async function run() {
  const sluice = await serveSteady();
  const capacity = await capacityOf(sluice);
  const load = (share, ms) =>
    openLoop({ port: sluice.port, request: call, perSecond: share * capacity, ms, timeoutMs: 1000 });

  const normal = await load(0.5, 5000);
  const [overload, after] = await Promise.all([
    load(3, OVERLOAD_MS),
    delay(OVERLOAD_MS).then(() => load(0.5, 5000)),
  ]);
  const inTime = rate(overload, 0, OVERLOAD_MS) / capacity;
  // The same seed gives both quiet spells the same arrivals.
  const [before, recovered] = [normal, after].map((samples) =>
    latency(
      samples.filter(({ atMs }) => atMs >= 3000),
      0.95,
    ),
  );
  return report([
    ['Capacity, jobs a second', capacity],
    ['Answered in time, % of capacity', inTime * 100, '85% or more', inTime >= 0.85],
    ['p95 ms at half capacity, before', before],
    ['The same from 3 s after the overload', recovered, 'within 1.5 ×', recovered < before * 1.5],
  ]);
}
