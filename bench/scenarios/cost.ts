// The CPU that each process spends on a job, which is what sizes a deployment; and what it spends on none.
import { setTimeout as delay } from 'node:timers/promises';
import { slow, tinyPerceptron } from '../../test/support/graphs.ts';
import { cleanUp, commandOf, cpuMsOf, descendantsOf } from '../../test/support/processes.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, rate, succeeded } from '../load.ts';
import { report } from '../report.ts';
import { drained } from '../simulated.ts';

const roles = {
  Gateway: /sluice\.js/,
  Redis: /(valkey|redis)-server/,
  Consumers: /consumer\.js/,
  Engines: /engine\.js/,
};
const input = { x: new Array(16).fill(0.5) };
const plainCall = requestBytes('POST', '/predictions/tiny', input);
const queued = {
  'plain call through Redis': plainCall,
  'stored prediction': requestBytes('POST', '/v1/predictions', { model: 'tiny', input }),
};

/** Milliseconds of CPU by process, while `work` runs. */
async function cpuDuring(sluice, work) {
  const pids = [sluice.pid, ...descendantsOf(sluice.pid)];
  const before = pids.map(cpuMsOf);
  await work();
  return pids.map((pid, index) => ({ command: commandOf(pid), ms: cpuMsOf(pid) - before[index] }));
}

const totalMs = (spent) => spent.reduce((sum, { ms }) => sum + ms, 0);

async function costs(direct) {
  const sluice = await startSluice('serve', {
    config: { queue: { direct } },
    graphs: { tiny: tinyPerceptron() },
  });
  const idle = direct ? totalMs(await cpuDuring(sluice, () => delay(5000))) / 50 : undefined;
  const rows = direct ? [['Idle, % of one core', idle, 'under 3%', idle < 3]] : [];
  for (const [kind, request] of Object.entries(direct ? { 'direct call': plainCall } : queued)) {
    const load = async (count) => {
      const samples = await closedLoop({ port: sluice.port, request: () => request, callers: 64, count });
      if (!samples.every(succeeded)) throw new Error(`A ${kind} failed.`);
      await drained(sluice);
    };
    await load(10_000);
    const spent = await cpuDuring(sluice, () => load(20_000));
    for (const [role, pattern] of Object.entries(roles)) {
      rows.push([
        `${role}, µs for each ${kind}`,
        totalMs(spent.filter(({ command }) => pattern.test(command))) / 20,
      ]);
    }
  }
  return rows;
}

async function neighbours() {
  const graphs = { m0: slow(5), m1: slow(5), m2: slow(5) };
  const { port } = await startSluice('serve', { config: { slices: { count: 1 } }, graphs });
  const rateOver = async (models) => {
    const request = (n) => requestBytes('POST', `/predictions/m${n % models}`, { x: [n] });
    return rate(await closedLoop({ port, request, callers: 96, ms: 4000 }), 1000, 4000);
  };
  const alone = await rateOver(1);
  const share = (await rateOver(3)) / alone;
  return [['Three models in one slice, % of one alone', share * 100, '80% or more', share >= 0.8]];
}

export default async function run() {
  const rows = [];
  for (const direct of [true, false]) {
    rows.push(...(await costs(direct)));
    await cleanUp();
  }
  return report([...rows, ...(await neighbours())]);
}
