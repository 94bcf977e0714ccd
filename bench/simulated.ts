import { until } from '../test/support/processes.ts';
import { startRedis } from '../test/support/redis.ts';
import { simulated } from '../test/support/simulated.ts';
import { startSluice } from '../test/support/sluice.ts';
import { requestBytes } from './http.ts';
import { closedLoop, rate } from './load.ts';

/** One slice whose model, `m`, sleeps 10 ms a job: about 100 a second, whatever else the cores are doing. */
const steadyConfig = { slices: { count: 1 }, models: { m: simulated({ row_seconds: 0.01 }) } };

export const serveSteady = (config = {}) => startSluice('serve', { config: { ...steadyConfig, ...config } });

/** The same, with each role in a process of its own. */
export async function steadyFleet(gatewayCount, config = {}) {
  const options = { redis: await startRedis(), config: { ...steadyConfig, ...config }, ready: true };
  const worker = await startSluice('worker', options);
  const gateways = await Promise.all(
    Array.from({ length: gatewayCount }, () => startSluice('gateway', options)),
  );
  return { worker, gateways };
}

export const bearer = (key) => (key ? { authorization: `Bearer ${key}` } : {});
export const call = (n, key?) => requestBytes('POST', '/predictions/m', { n }, bearer(key));
export const create = (n, key?) =>
  requestBytes('POST', '/v1/predictions', { model: 'm', input: { n } }, bearer(key));

export async function capacityOf({ port }) {
  return rate(await closedLoop({ port, request: call, callers: 16, ms: 3500 }), 500, 3500);
}

/** Submits `count` background jobs as fast as they are taken; `predictions` are the replies, in order. */
export async function submitAll(port, count, request = create, callers = 64) {
  const predictions = [];
  const onReply = ({ body }, index) => {
    predictions[index] = JSON.parse(body);
  };
  return { samples: await closedLoop({ port, request, callers, count, onReply }), predictions };
}

export function drained(client) {
  const isEmpty = async () =>
    (await client.get('/v1/status')).body.models.every(({ queued, running }) => queued + running === 0);
  return until(isEmpty, 'the queue to drain', 600_000);
}
