// Start, idle memory and the death of a model process. One server runs at a time, since PSS divides shared pages.
import { setTimeout as delay } from 'node:timers/promises';
import { range } from '../../test/support/loops.ts';
import { cpuMsOf, isAlive, signal } from '../../test/support/processes.ts';
import { Connections } from '../http.ts';
import { memoryMiBOf } from '../report.ts';
import { callOnce, startInstance } from './instance.ts';
import { inTurn } from './journal.ts';
import { checked, throughput } from './measure.ts';
import { loadWork } from './work.ts';

export const BURST = 128;
export const PATIENCE_MS = 8000;
const ANSWERS_BEFORE_KILL = 24;
const IDLE_MS = 1000;
/** The target compares these two, so only they are started in every round. */
const COMPARED = ['sluice', 'triton'];

/** Sends a burst, and kills the busiest model process once the first answers are in. */
const burstWithKill =
  (modelPids) =>
  async ({ port, request, onReply }) => {
    const connections = new Connections(port);
    const cpuBefore = new Map(modelPids.map((pid) => [pid, cpuMsOf(pid)]));
    const busy = (pid) => cpuMsOf(pid) - cpuBefore.get(pid);
    let answers = 0;
    const samples = await Promise.all(
      range(BURST).map(async (index) => {
        const reply = await connections.send(request(index), PATIENCE_MS);
        if (++answers === ANSWERS_BEFORE_KILL)
          signal(modelPids.toSorted((a, b) => busy(b) - busy(a))[0], 'SIGKILL');
        onReply(reply, index);
        return { index, status: reply.status };
      }),
    );
    connections.close();
    return samples;
  };

async function lostToKill(instance, work) {
  const { counts } = await checked(instance, work, burstWithKill(instance.modelPids()));
  const after = await callOnce(instance.port, work.requestsFor(instance.server)[0], PATIENCE_MS);
  return { value: counts.refused + counts.wrong, wrong: counts.wrong, servesAfter: after.status === 200 };
}

export async function lifecycle({ plan, journal }, servers) {
  const [withMemory, withKill] = ['memory', 'kill'].map((row) => plan.rows.includes(row));
  if (!withMemory && !withKill) return;
  const [short, mixed] = [await loadWork(plan, 'short'), await loadWork(plan, 'mixed')];
  for (const round of range(withMemory ? plan.rounds : 1)) {
    const starters = servers.filter(({ id }) => round === 0 || COMPARED.includes(id));
    await journal.forEach(inTurn(starters, round), async (server) => {
      const [setting] = server.settings('minilm');
      const instance = await startInstance(plan, server, short, setting);
      try {
        // So that every worker or slice has run the model.
        const { value: _, ...counts } = await throughput(instance, short, { leadMs: 300, ms: 400 });
        if (withMemory) {
          await delay(IDLE_MS);
          const pids = instance.pids().filter(isAlive);
          const value = pids.reduce((sum, pid) => sum + memoryMiBOf(pid), 0);
          journal.add('memory', server, { value, modelProcesses: instance.modelPids().length, ...counts });
          journal.add('start', server, { value: instance.startSeconds });
        }
        if (withKill && round === 0) journal.add('kill', server, await lostToKill(instance, mixed));
      } finally {
        await instance.stop();
      }
    });
  }
}
