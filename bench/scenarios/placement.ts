// More models than places: ten that take half a second to load, on two slices that hold one each.
import { inParallel, range } from '../../test/support/loops.ts';
import { cleanUp, descendantsOf } from '../../test/support/processes.ts';
import { simulated } from '../../test/support/simulated.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, latency } from '../load.ts';
import { memoryMiBOf, report } from '../report.ts';
import { drained, submitAll } from '../simulated.ts';

const JOBS = 2000;
const callTo = (n) => requestBytes('POST', `/predictions/m${n % 10}`, { n });
const createFor = (model, n) => requestBytes('POST', '/v1/predictions', { model: `m${model}`, input: { n } });
const loadsOf = async (sluice) =>
  (await sluice.get('/v1/status')).body.models.reduce((sum, { loads }) => sum + loads, 0);

function serveTen(loadSeconds) {
  const models = range(10).map((n) => [
    `m${n}`,
    simulated({ load_seconds: loadSeconds, row_seconds: 0.002 }),
  ]);
  return startSluice('serve', {
    config: { slices: { count: 2, max_models: 1 }, models: Object.fromEntries(models) },
  });
}

async function backlog() {
  const sluice = await serveTen(0.5);
  const startedAt = performance.now();
  const { predictions } = await submitAll(sluice.port, JOBS, (n) => createFor(n % 10, n));
  await drained(sluice);
  const seconds = (performance.now() - startedAt) / 1000;
  const loads = await loadsOf(sluice);
  const finals = await inParallel(JOBS, 16, (index) => sluice.finished(predictions[index].id));
  const right = finals.filter(({ output }, n) => output?.n === n).length;

  // Two callers in turn show the slices no backlog, so they load in arrival order and evict the least recently used.
  const inOrder = await closedLoop({ port: sluice.port, request: callTo, callers: 2, count: 40 });
  const inOrderSeconds = (Math.max(...inOrder.map(({ atMs, ms }) => atMs + ms)) / 1000) * (JOBS / 40);

  await submitAll(sluice.port, 40_000, (n) => createFor(0, n));
  const quiet = await closedLoop({ port: sluice.port, request: (n) => callTo(1 + n), callers: 1, count: 4 });
  const quietSeconds = latency(quiet, 1) / 1000;
  return [
    ['Right answers, of 2,000 round-robin', right, 'all', right === JOBS],
    ['Loads', loads, '30 at most', loads <= 30],
    ['Seconds', seconds],
    [
      'Seconds in arrival order (40 jobs, scaled)',
      inOrderSeconds,
      '10 × or more',
      inOrderSeconds >= 10 * seconds,
    ],
    [
      'Slowest quiet model during a flood, s',
      quietSeconds,
      '11 loads and 1 s',
      quietSeconds <= 11 * 0.55 + 1,
    ],
  ];
}

async function swaps() {
  const sluice = await serveTen(0);
  const memoryAfter = async (count) => {
    await closedLoop({ port: sluice.port, request: callTo, callers: 1, count });
    const children = descendantsOf(sluice.pid).reduce((sum, pid) => sum + memoryMiBOf(pid), 0);
    return { children, all: children + memoryMiBOf(sluice.pid) };
  };
  // The main process holds no model, but V8 doubles its young heap twice in the first few hundred swaps.
  const [early, middle, late] = [await memoryAfter(100), await memoryAfter(300), await memoryAfter(200)];
  return [
    ['MiB in child processes after 100 swaps', early.children],
    ['… after 600', late.children, 'within 10%', late.children < early.children * 1.1],
    ['MiB in all after 100 swaps', early.all],
    ['… after 400', middle.all],
    ['… after 600', late.all, 'within 5% of that', late.all < middle.all * 1.05],
    ['Loads', await loadsOf(sluice)],
  ];
}

export default async function run() {
  const rows = await backlog();
  await cleanUp();
  return report([...rows, ...(await swaps())]);
}
