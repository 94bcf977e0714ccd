// A burst far above the model's pace waits in Redis, and a deep queue costs no more than a shallow one.
import { inParallel } from '../../test/support/loops.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, latency, succeeded } from '../load.ts';
import { memoryMiBOf, report } from '../report.ts';
import { create, drained, steadyFleet, submitAll } from '../simulated.ts';

async function costsNow({ port }) {
  const { samples, predictions } = await submitAll(port, 1000, create, 1);
  const poll = (index) => requestBytes('GET', `/v1/predictions/${predictions[index % 1000].id}`);
  return {
    submit: latency(samples, 0.5),
    poll: latency(await closedLoop({ port, request: poll, callers: 1, count: 3000 }), 0.5),
  };
}

export default async function run() {
  const {
    worker,
    gateways: [gateway],
  } = await steadyFleet(1);
  const { samples, predictions } = await submitAll(gateway.port, 10_000);
  const submitMs = Math.max(...samples.map(({ atMs, ms }) => atMs + ms));
  await drained(gateway);
  const finals = await inParallel(10_000, 16, (index) => gateway.finished(predictions[index].id));
  const right = finals.filter(({ output }, n) => output?.n === n).length;
  const accepted = samples.filter(succeeded).length;

  await worker.stop();
  const shallow = await costsNow(gateway);
  await submitAll(gateway.port, 19_000);
  const memoryBefore = memoryMiBOf(gateway.pid);
  await submitAll(gateway.port, 80_000);
  const memoryAfter = memoryMiBOf(gateway.pid);
  const deep = await costsNow(gateway);

  return report([
    ['Accepted, of 10,000', accepted, 'all', accepted === 10_000],
    ['Seconds to submit them', submitMs / 1000],
    ['Succeeded with their own answer', right, 'all', right === 10_000],
    ['Gateway MiB at 20,000 queued', memoryBefore],
    ['Gateway MiB at 100,000 queued', memoryAfter, 'within 20%', memoryAfter < memoryBefore * 1.2],
    ['Submit p50 ms at 1,000 queued', shallow.submit],
    ['Submit p50 ms at 100,000 queued', deep.submit, 'within 1.5 ×', deep.submit < shallow.submit * 1.5],
    ['Poll p50 ms at 1,000 queued', shallow.poll],
    ['Poll p50 ms at 100,000 queued', deep.poll, 'within 1.5 ×', deep.poll < shallow.poll * 1.5],
  ]);
}
