// Load in its two shapes. Both give one sample a call: `{index, atMs, ms, status}`, with `atMs` from the start.
import { setTimeout as delay } from 'node:timers/promises';
import { range } from '../test/support/loops.ts';
import { Connections } from './http.ts';

const CALLS_MAX = 5_000_000;

export function seededRandom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state + 0.5) / 2 ** 32;
  };
}

/** `callers` each send the next request as soon as they have a reply, for `ms` or `count` calls. */
export async function closedLoop({ port, request, callers, ms = 600_000, count = CALLS_MAX, onReply }) {
  const connections = new Connections(port);
  const samples = [];
  const start = performance.now();
  let next = 0;
  await Promise.all(
    range(callers).map(async () => {
      for (let sentAt = start; next < count && sentAt < start + ms; sentAt = performance.now()) {
        const index = next++;
        const reply = await connections.send(request(index), 60_000);
        samples.push({ index, atMs: sentAt - start, ms: performance.now() - sentAt, status: reply.status });
        onReply?.(reply, index);
      }
    }),
  );
  connections.close();
  return samples;
}

/** Poisson arrivals that do not wait for replies. Latency counts from when a call was due. */
export async function openLoop({ port, request, perSecond, ms, timeoutMs = 60_000, seed = 1, onReply }) {
  const connections = new Connections(port);
  const random = seededRandom(seed);
  const calls = [];
  const start = performance.now();
  for (let atMs = 0; atMs < ms && calls.length < CALLS_MAX; atMs -= (Math.log(random()) * 1000) / perSecond) {
    if (start + atMs > performance.now()) await delay(start + atMs - performance.now());
    const call = { index: calls.length, atMs };
    calls.push(
      connections.send(request(call.index), timeoutMs).then((reply) => {
        onReply?.(reply, call.index);
        return { ...call, ms: performance.now() - start - call.atMs, status: reply.status };
      }),
    );
  }
  const samples = await Promise.all(calls);
  connections.close();
  return samples;
}

export const succeeded = ({ status }) => status >= 200 && status < 300;

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

/** A call that did not succeed counts as one that never ended. */
export const latency = (samples, share) =>
  percentile(
    samples.map((sample) => (succeeded(sample) ? sample.ms : Infinity)),
    share,
  );

/** Successes a second, of those that ended between `fromMs` and `toMs`. */
export function rate(samples, fromMs, toMs) {
  const ended = samples.filter(
    (sample) => succeeded(sample) && sample.atMs + sample.ms >= fromMs && sample.atMs + sample.ms < toMs,
  );
  return (ended.length * 1000) / (toMs - fromMs);
}
