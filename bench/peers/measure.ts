// Loads on one server. Every reply is checked, after the load so that checking takes none of its cores.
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

/** Right answers a second, after `leadMs` in which the queues fill. */
export async function throughput(instance, work, { leadMs, ms, callers = CALLERS }) {
  const { samples, counts } = await checked(instance, work, closedLoop, { callers, ms: leadMs + ms });
  return { value: rate(samples, leadMs, leadMs + ms), ...counts };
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
