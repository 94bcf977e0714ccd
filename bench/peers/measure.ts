// Loads on one server. Every reply is checked, after the load so that checking takes none of its cores.
import { setTimeout as delay } from 'node:timers/promises';
import { range } from '../../test/support/loops.ts';
import { cpuMsOf } from '../../test/support/processes.ts';
import { closedLoop, latency, openLoop, percentile, rate, succeeded } from '../load.ts';

export const CALLERS = 64;
const WRONG = -1;
const GIVE_UP_MS = 5000;

export const median = (values) => percentile(values, 0.5);

/** Runs `loop`, and turns a wrong answer into a miss. */
export async function checked({ server, port }, work, loop, options) {
  const requests = work.requestsFor(server);
  const replies = [];
  const samples = await loop({
    port,
    request: (index) => requests[index % requests.length],
    onReply: (reply, index) => {
      replies[index] = reply;
    },
    ...options,
  });
  for (const sample of samples.filter(succeeded)) {
    if (!work.isRight(server, replies[sample.index], sample.index)) sample.status = WRONG;
  }
  const wrong = samples.filter(({ status }) => status === WRONG).length;
  const missed = samples.filter((sample) => !succeeded(sample)).length;
  return { samples, counts: { sent: samples.length, refused: missed - wrong, wrong } };
}

/** A closed loop whose callers join over `rampMs`, since one worker may accept a whole burst of connections. */
async function rampedLoop({ port, request, onReply, callers, rampMs, ms }) {
  const start = performance.now();
  let next = 0;
  async function caller(place) {
    await delay((place * rampMs) / callers);
    const lateMs = performance.now() - start;
    const indices = [];
    const samples = await closedLoop({
      port,
      callers: 1,
      ms: ms - lateMs,
      request(own) {
        indices[own] = next++;
        return request(indices[own]);
      },
      onReply: (reply, own) => onReply(reply, indices[own]),
    });
    return samples.map((sample) => ({ ...sample, index: indices[sample.index], atMs: sample.atMs + lateMs }));
  }
  return (await Promise.all(range(callers).map(caller))).flat();
}

/** Right answers a second, after `leadMs` in which the queues fill. */
export async function throughput(instance, work, { leadMs, ms, callers = CALLERS }) {
  const before = new Map(instance.modelPids().map((pid) => [pid, cpuMsOf(pid)]));
  const { samples, counts } = await checked(instance, work, rampedLoop, {
    callers,
    rampMs: leadMs / 2,
    ms: leadMs + ms,
  });
  // Shows whether the workers shared the load.
  const modelCpuMs = [...before].map(([pid, cpuMs]) => cpuMsOf(pid) - cpuMs);
  return { value: rate(samples, leadMs, leadMs + ms), modelCpuMs, ...counts };
}

/** One caller's median, in milliseconds. */
export async function loneLatency(instance, work, { leadMs, ms }) {
  const { samples, counts } = await checked(instance, work, closedLoop, { callers: 1, ms: leadMs + ms });
  const warm = samples.filter(({ atMs, ms }) => atMs + ms >= leadMs);
  return { value: latency(warm, 0.5), ...counts };
}

/** Every server gets the same arrivals for the same `seed`. */
export async function arrivals(instance, work, options) {
  const { samples, counts } = await checked(instance, work, openLoop, { ...options, timeoutMs: GIVE_UP_MS });
  return { p50: latency(samples, 0.5), p99: latency(samples, 0.99), ...counts };
}
