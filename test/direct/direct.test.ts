import fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { chooseSlice } from '../../src/queue/direct/choose-slice.ts';
import { gather } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { directCalls, goDirect, metric } from './support.ts';

const keys = {
  plain: { secret: 'plain-0123456789abcdef', admin: true },
  paced: { secret: 'paced-0123456789abcdef', rate: '1000/s' },
  bounded: { secret: 'bounded-0123456789abcdef', max_bytes: '1MiB' },
};

describe('the direct path', () => {
  const echo = observedModel();
  let redis, sluice, client;
  const finished = (outcome) =>
    metric(client, `sluice_jobs_finished_total{target="model.echo",outcome="${outcome}"}`);

  const inHand = async () => {
    const { queued, running } = (await client.get('/v1/status')).body.models.find(
      ({ name }) => name === 'echo',
    );
    return queued + running;
  };

  beforeAll(async () => {
    redis = await startRedis();
    const config = { keys, slices: { count: 1 }, models: { echo: echo.settings } };
    sluice = await startSluice('serve', { redis, config, graphs: { gather: gather() } });
    client = sluice.as(keys.plain.secret);
  });

  it('writes no job to Redis, and counts each call once', async () => {
    await goDirect(client, 'echo', { n: 0 });
    const [before, succeeded] = [await directCalls(client, 'echo'), await finished('succeeded')];
    const monitor = await redis.client.monitor();
    const seen = [];
    monitor.on('monitor', (_, args) => seen.push(args.join(' ')));
    for (const n of range(20)) expect((await client.predict('echo', { n, mark: 'plain' })).body.n).toBe(n);
    await client.create('echo', { mark: 'stored' }, { prefer: 'wait' });
    await until(() => seen.some((command) => command.includes('"stored"')));
    monitor.disconnect();
    expect(seen.filter((command) => command.includes('"mark":"plain"'))).toEqual([]);
    expect(await directCalls(client, 'echo')).toBe(before + 20);
    expect(await finished('succeeded')).toBe(succeeded + 21);
  });

  it.each([
    ['a result', { x: [3] }, 200],
    ['a failure', { x: [99] }, 422],
  ])('gives %s as the queue does, headers too', async (_, input, status) => {
    await goDirect(client, 'gather', { x: [1] });
    const before = await directCalls(client, 'gather');
    const direct = await client.predict('gather', input);
    const queued = await client.predict('gather', input, { 'idempotency-key': `same-${status}` });
    expect(await directCalls(client, 'gather')).toBe(before + 1);
    const shown = ({ status, text, headers }) => [
      status,
      text,
      [...headers.keys()],
      headers.get('sluice-version'),
    ];
    expect(shown(direct)).toEqual(shown(queued));
    expect(direct.status).toBe(status);
  });

  it.each(['paced', 'bounded'])('is not taken by a %s key', async (key) => {
    await goDirect(client, 'echo', { n: 0 });
    const before = await directCalls(client, 'echo');
    expect((await sluice.as(keys[key].secret).predict('echo', { n: 1 })).status).toBe(200);
    expect(await directCalls(client, 'echo')).toBe(before);
  });

  it('keeps a deadline', async () => {
    await goDirect(client, 'echo', { n: 0 });
    const [direct, gate] = [await directCalls(client, 'echo'), echo.gate()];
    const late = await client.predict('echo', gate.input, { 'cancel-after': '100ms' }).finally(gate.open);
    expect([late.status, late.body.code]).toEqual([504, 'deadline_exceeded']);
    expect(await directCalls(client, 'echo')).toBe(direct + 1);
  });

  it('counts a caller who hangs up, and does not run the call of one behind it', async () => {
    await goDirect(client, 'echo', { n: 0 });
    const [direct, abandoned, gate] = [
      await directCalls(client, 'echo'),
      await finished('abandoned'),
      echo.gate(),
    ];
    const hangUp = new AbortController();
    const call = (input) => client.predict('echo', input, {}, { signal: hangUp.signal }).catch(() => {});
    call(gate.input);
    await gate.reached();
    call({ n: 'left' });
    await until(async () => (await inHand()) === 2);
    hangUp.abort();
    await until(async () => (await finished('abandoned')) === abandoned + 2).finally(gate.open);
    // Behind a long batch, the second may have been handed back to the queue.
    expect(await directCalls(client, 'echo')).toBeGreaterThan(direct);
    await client.predict('echo', { n: 'next' });
    expect(echo.inputs()).not.toContainEqual({ n: 'left' });
  });

  it('gives way to a burst, which keeps its order, and comes back after it', async () => {
    await goDirect(client, 'echo', { n: 0 });
    const gate = echo.gate();
    const calls = [client.predict('echo', gate.input)];
    await gate.reached();
    for (const burst of range(12)) {
      calls.push(client.predict('echo', { burst }));
      await until(async () => (await inHand()) === calls.length);
    }
    expect(await metric(client, 'sluice_backlog_jobs{target="model.echo"}')).toBeGreaterThan(0);
    gate.open();
    expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(calls.map(() => 200));
    expect(echo.inputs().flatMap(({ burst }) => burst ?? [])).toEqual(range(12));
    await goDirect(client, 'echo', { n: 0 });
  });
});

it.each([
  ['queue.direct is false', { queue: { direct: false } }],
  ['durability is stricter', { redis: { durability: 'fsync' } }],
])('every call goes through Redis when %s', async (_, config) => {
  const sluice = await startSluice('serve', {
    config: { ...config, slices: { count: 1 } },
    graphs: { gather: gather() },
  });
  for (const x of range(10))
    expect((await sluice.predict('gather', { x: [x] })).body).toEqual({ y: [10 * x] });
  expect(await directCalls(sluice, 'gather')).toBe(0);
});

it('never sends past a credit, nor to a busy slice while one with no lease may be idle', () => {
  const credit = fc.record({
    target: fc.constantFrom('model.a', 'model.b'),
    rows: fc.nat(8),
    rowMs: fc.constant(10),
  });
  const slice = fc.record({ credit: fc.option(credit), rows: fc.nat(8), bytes: fc.nat(1000) });
  fc.assert(
    fc.property(fc.array(slice, { maxLength: 4 }), fc.integer({ min: 1, max: 3 }), (slices, rows) => {
      const chosen = chooseSlice(slices, { target: 'model.a', rows, bytes: 10 }, false);
      const fitting = slices.filter(
        ({ credit, rows: sent }) => credit?.target === 'model.a' && sent + rows <= credit.rows,
      );
      if (chosen) expect(fitting).toContain(chosen);
      if (slices.every(({ credit }) => credit)) expect(Boolean(chosen)).toBe(fitting.length > 0);
      else expect(chosen?.rows ?? 0).toBe(0);
    }),
    { seed: 7, numRuns: 500 },
  );
});
