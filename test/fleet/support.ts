import { plus } from '../support/graphs.ts';
import { inParallel } from '../support/loops.ts';
import { onCleanUp, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';

/** A worker host with one slice. Unless told otherwise it serves `next`, which is y = x + 1. */
export const startHost = (redis, { config, graphs = { next: plus(1) }, ...options } = {}) =>
  startSluice('worker', { redis, graphs, config: { slices: { count: 1 }, ...config }, ...options });

export const isReady = async (gateway) => (await gateway.get('/readyz')).status === 200;

/** Resolves once `count` slices hold a model. */
export const slicesLoaded = (gateway, count) =>
  until(async () => {
    const { slices } = (await gateway.get('/v1/status')).body;
    return slices.filter(({ live, models }) => live && models.length > 0).length === count;
  }, `${count} slices to hold a model`);

/** A gateway and `hosts` worker hosts, all ready. */
export async function startFleet({ redis, hosts: count = 1, ...options } = {}) {
  redis ??= await startRedis();
  const [gateway, ...hosts] = await Promise.all([
    startSluice('gateway', { redis, config: options.config, env: options.env }),
    ...Array.from({ length: count }, () => startHost(redis, options)),
  ]);
  await slicesLoaded(gateway, count).catch((error) => {
    throw new Error([error.message, gateway.output(), hosts[0].output()].join('\n'));
  });
  return { redis, gateway, hosts };
}

const CALLS_MAX = 1_000_000;

/**
 * Runs `callers` loops of `call(n)`, each n used once, until `stop`. `call` gives null for a success,
 * and otherwise what went wrong.
 */
export function startLoad(callers, call) {
  const load = { sent: 0, succeeded: 0, failures: [], slowestMs: 0 };
  let stopped = false;
  async function loop() {
    while (!stopped && load.sent < CALLS_MAX) {
      const startedAt = performance.now();
      const failure = await call(load.sent++).catch((error) => `${error.message}: ${error.cause?.code}`);
      load.slowestMs = Math.max(load.slowestMs, performance.now() - startedAt);
      if (!failure) load.succeeded++;
      else {
        load.failures.push(failure);
        await new Promise((resolve) => setTimeout(resolve, 50));
      }
    }
  }
  onCleanUp(() => {
    stopped = true;
  });
  const loops = Array.from({ length: callers }, loop);
  return Object.assign(load, {
    /** Resolves after `count` more successes. */
    progress(count = 2 * callers) {
      const goal = load.succeeded + count;
      return until(() => load.succeeded >= goal, `${count} more successes`, 90_000).catch((error) => {
        throw new Error(`${error.message}. The last failure: ${load.failures.at(-1)}`);
      });
    },
    async stop() {
      stopped = true;
      await Promise.all(loops);
      return load;
    },
  });
}

/** For `startLoad`: a plain call whose answer must be its own x + `added`. */
export const plainCall =
  (gateway, model = 'next', added = 1) =>
  async (x) => {
    const { status, body, text } = await gateway.predict(model, { x: [x] });
    if (status === 200) return body.y[0] === x + added ? null : `${x} gave ${text}`;
    return body.code;
  };

/** For `startLoad`: creates a prediction of `next`, and notes its x under its id in `accepted`. */
export const creation = (gateway, accepted, headers) => async (x) => {
  const { status, body } = await gateway.create('next', { x: [x] }, headers);
  if (status !== 201) return body.code;
  accepted.set(body.id, { x, told: body });
  return null;
};

/** The accepted predictions that are missing, end wrongly, or end otherwise than their caller was told. */
export async function unreconciled(gateway, accepted) {
  const entries = [...accepted];
  const verdicts = await inParallel(entries.length, 16, async (index) => {
    const [id, { x, told }] = entries[index];
    const final = await gateway.finished(id).catch((error) => ({ error: error.message }));
    const isAsTold = !told.completed_at || told.completed_at === final.completed_at;
    return final.output?.y[0] === x + 1 && isAsTold ? [] : { id, told, final };
  });
  return verdicts.flat();
}
