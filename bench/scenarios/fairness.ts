// Keys beside one another: smoothing, a caller behind a backlog, and the estimate of a wait.
import { inParallel } from '../../test/support/loops.ts';
import { latency, openLoop, percentile, succeeded } from '../load.ts';
import { report } from '../report.ts';
import { call, create, steadyFleet, submitAll } from '../simulated.ts';

const keys = {
  paced: { secret: 'paced', rate: '50/s' },
  bulk: { secret: 'bulk' },
  caller: { secret: 'caller' },
};
const BATCH_MS = 10;

const finalsOf = (client, predictions) =>
  inParallel(predictions.length, 4, (index) => client.finished(predictions[index].id));

async function smoothing(gateways) {
  const halves = await Promise.all(
    gateways.map(({ port }) => submitAll(port, 250, (n) => create(n, 'paced'), 250)),
  );
  const accepted = halves.flatMap(({ samples }) => samples).filter(succeeded).length;
  const finals = await finalsOf(
    gateways[0].as('paced'),
    halves.flatMap(({ predictions }) => predictions),
  );
  const starts = finals.map(({ started_at }) => Date.parse(started_at));
  const startRate = (499 * 1000) / (Math.max(...starts) - Math.min(...starts));
  return [
    ['Accepted, of 500 at once at rate 50/s', accepted, 'all', accepted === 500],
    ['Started, a second', startRate, '50, within 3%', Math.abs(startRate - 50) < 1.5],
  ];
}

async function estimates(gateway) {
  const { predictions } = await submitAll(gateway.port, 1000, (n) => create(n, 'bulk'));
  const finals = await finalsOf(gateway.as('bulk'), predictions);
  const errors = finals.map(({ metrics }, index) =>
    Math.abs(predictions[index].estimated_wait / metrics.total_time - 1),
  );
  const close = errors.filter((error) => error <= 0.25).length / 10;
  return [
    ['Estimates within 25% of the real wait, %', close, '90% or more', close >= 90],
    ['Median error of an estimate, %', percentile(errors, 0.5) * 100],
  ];
}

async function behindBacklog({ port }) {
  const calls = () => openLoop({ port, request: (n) => call(n, 'caller'), perSecond: 10, ms: 10_000 });
  await submitAll(port, 10_000, (n) => create(n, 'bulk'));
  const samples = await calls();
  const waited = latency(samples, 0.95) / BATCH_MS - 1;
  return [
    ["Behind another key's 10,000 jobs, p50 ms", latency(samples, 0.5)],
    ['Batches waited before its own, p95', waited, 'about three', waited <= 3.5],
  ];
}

export default async function run() {
  const { gateways } = await steadyFleet(2, { keys });
  return report([
    ...(await smoothing(gateways)),
    ...(await estimates(gateways[0])),
    ...(await behindBacklog(gateways[0])),
  ]);
}
