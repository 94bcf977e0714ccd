// Two gateways and a worker, with keys: what happens to jobs that have to wait.
import { beforeAll, describe, expect, it } from 'vitest';
import { inParallel, range } from '../support/loops.ts';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';

const keys = {
  admin: { secret: 'admin-secret', admin: true },
  alice: { secret: 'alice-secret' },
  bob: { secret: 'bob-secret' },
  paced: { secret: 'paced-secret', rate: '50/s', max_delay: '5s' },
  slow: { secret: 'slow-secret', rate: '1/min', max_delay: '90s' },
  narrow: { secret: 'narrow-secret', models: ['other'] },
};
let redis, model, gateway, admin, alice, bob, aliceElsewhere;

beforeAll(async () => {
  redis = await startRedis();
  model = observedModel();
  const config = {
    keys,
    server: { cors: ['https://app.example'] },
    slices: { count: 1 },
    models: { m: model.settings },
  };
  const [first, second] = await Promise.all([
    startSluice('gateway', { redis, config, ready: true }),
    startSluice('gateway', { redis, config, ready: true }),
    startSluice('worker', { redis, config }),
  ]);
  gateway = first;
  [admin, alice, bob] = ['admin', 'alice', 'bob'].map((name) => first.as(keys[name].secret));
  aliceElsewhere = second.as(keys.alice.secret);
});

const backlog = async () =>
  (await admin.get('/v1/status')).body.models.map(({ queued, running }) => queued + running)[0];
const ran = (tag) => model.inputs().filter((input) => input.tag === tag);

/** Runs `meanwhile` with the engine held by another job, and then lets the queue drain. */
async function whileBusy(meanwhile) {
  const gate = model.gate();
  await admin.create('m', gate.input);
  await gate.reached();
  const result = await meanwhile().finally(gate.open);
  await until(async () => (await backlog()) === 0);
  return result;
}

describe('keys', () => {
  it('asks for a key, and for an admin key where that is needed', async () => {
    const replies = await Promise.all([
      gateway.predict('m', {}),
      gateway.as('alice-secreT').predict('m', {}),
      gateway.as('alice-secretalice-secret').predict('m', {}),
      alice.get('/v1/status'),
      alice.post('/v1/admin/reload'),
      gateway.as(keys.narrow.secret).predict('m', {}),
      gateway.get('/readyz'),
    ]);
    expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 403, 403, 403, 200]);
    expect((await gateway.as(keys.narrow.secret).get('/v1/models')).body.data).toEqual([]);
  });

  it("hides one key's jobs from another", () =>
    whileBusy(async () => {
      const { id } = (await alice.create('m', { n: 1 })).body;
      expect((await bob.get(`/v1/predictions/${id}`)).status).toBe(404);
      expect((await bob.post(`/v1/predictions/${id}/cancel`)).status).toBe(404);
      expect((await bob.get('/v1/predictions')).body.results).toEqual([]);
      expect((await aliceElsewhere.post(`/v1/predictions/${id}/cancel`)).body.status).toBe('canceled');
    }));

  it('answers preflights for the listed origins only', async () => {
    const allowed = async (origin) =>
      (
        await gateway.call('OPTIONS', '/v1/predictions', undefined, {
          origin,
          'access-control-request-method': 'POST',
        })
      ).headers.get('access-control-allow-origin');
    expect([await allowed('https://app.example'), await allowed('https://other.example')]).toEqual([
      'https://app.example',
      null,
    ]);
  });
});

describe('smoothing', () => {
  it('schedules a burst through two gateways at the rate of its key', async () => {
    const clients = [alice, aliceElsewhere].map((client) => client.as(keys.paced.secret));
    const replies = await Promise.all(range(60).map((n) => clients[n % 2].create('m', { n })));
    expect(replies[0].headers.get('ratelimit-policy')).toBe('"key";q=50;w=1');
    const done = await Promise.all(replies.map(({ body }) => clients[0].finished(body.id)));
    const starts = done.map(({ scheduled_at }) => Date.parse(scheduled_at)).sort();
    expect(Math.min(...starts.slice(1).map((start, index) => start - starts[index]))).toBeGreaterThanOrEqual(
      19,
    );
    for (const job of done)
      expect(Date.parse(job.started_at)).toBeGreaterThanOrEqual(Date.parse(job.scheduled_at) - 1);
  });

  it('refuses only past the maximum delay, and says when to come back', async () => {
    const slow = gateway.as(keys.slow.secret);
    const [, second, third] = await inParallel(3, 1, () => slow.create('m', {}));
    expect(second.body).toMatchObject({ status: 'starting', queue_position: expect.any(Number) });
    expect(second.body.estimated_wait).toBeCloseTo(60, -1);
    expect(third.body).toMatchObject({ status: 429, code: 'rate_limited', bound: 'keys.slow.max_delay' });
    expect(Number(third.headers.get('retry-after'))).toBeCloseTo(30, -1);
    await slow.post(`/v1/predictions/${second.body.id}/cancel`);
  });
});

describe('waiting', () => {
  it('fails a job at its deadline behind a long one, and never runs it', async () => {
    await whileBusy(async () => {
      const input = { tag: 'overdue' };
      const [waited, plain] = await Promise.all([
        alice.create('m', input, { 'cancel-after': '0.2', prefer: 'wait' }),
        alice.predict('m', input, { 'cancel-after': '200ms' }),
      ]);
      expect(waited).toMatchObject({ status: 201, body: { status: 'failed', code: 'deadline_exceeded' } });
      expect(plain.body).toMatchObject({ status: 504, code: 'deadline_exceeded' });
    });
    expect(ran('overdue')).toEqual([]);
  });

  it('skips the work of a plain caller who hung up, and keeps a pollable job', async () => {
    await whileBusy(async () => {
      const leaving = new AbortController();
      const options = { signal: leaving.signal };
      const calls = Promise.allSettled([
        alice.predict('m', { tag: 'abandoned' }, {}, options),
        alice.post('/v1/predictions', { model: 'm', input: { tag: 'kept' } }, { prefer: 'wait' }, options),
      ]);
      await until(async () => (await backlog()) === 3);
      leaving.abort();
      await calls;
      await until(async () => (await backlog()) === 2);
    });
    expect([ran('abandoned').length, ran('kept').length]).toEqual([0, 1]);
  });

  it('falls back to an unfinished prediction, which another gateway can wait for', async () => {
    const gate = model.gate();
    const { body, headers } = await alice.create('m', gate.input, { prefer: 'wait=1' });
    expect([body.status, headers.get('preference-applied')]).toEqual(['starting', 'wait=1']);
    await gate.reached();
    expect((await aliceElsewhere.get(`/v1/predictions/${body.id}`)).body.status).toBe('processing');
    const finished = aliceElsewhere.finished(body.id);
    gate.open();
    expect(await finished).toMatchObject({ status: 'succeeded', input: gate.input, output: gate.input });
  });

  it("runs a waiting caller's job within three batches, behind another key's backlog", async () => {
    const before = await whileBusy(async () => {
      await inParallel(300, 50, () => bob.create('m', { tag: 'backlog' }));
      alice.predict('m', { tag: 'urgent' });
      await until(async () => (await backlog()) === 302);
      return model.inputs().length;
    });
    expect(model.inputs().slice(before, before + 3)).toContainEqual({ tag: 'urgent' });
  });

  it('pages through predictions, newest first', async () => {
    const first = (await bob.get('/v1/predictions')).body;
    const ids = [];
    for (let page = first; ; page = (await bob.get(page.next.slice(bob.url.length))).body) {
      ids.push(...page.results.map(({ id }) => id));
      if (!page.next) break;
    }
    expect([first.results.length, ids.length, new Set(ids).size]).toEqual([100, 300, 300]);
    const times = first.results.map(({ created_at }) => created_at);
    expect(times).toEqual(times.toSorted().reverse());
  });
});

describe('Idempotency-Key', () => {
  it('makes one job of simultaneous repeats through two gateways', async () => {
    const headers = { 'idempotency-key': '"order-1"', prefer: 'wait' };
    const replies = await Promise.all(
      range(20).map((n) => [alice, aliceElsewhere][n % 2].create('m', { tag: 'once' }, headers)),
    );
    expect(new Set(replies.map(({ status, body }) => `${status} ${body.id} ${body.status}`)).size).toBe(1);
    expect(ran('once')).toHaveLength(1);
    expect((await alice.create('m', { tag: 'other' }, headers)).body).toMatchObject({
      status: 422,
      code: 'idempotency_key_reused',
    });
    expect((await bob.create('m', { tag: 'once' }, headers)).body.id).not.toBe(replies[0].body.id);
  });
});

it('keeps no secret in Redis or the log', async () => {
  const dumps = await Promise.all(
    (await redis.client.keys('*')).map(async (key) => `${key}${await redis.client.dump(key)}`),
  );
  expect(dumps.length).toBeGreaterThan(300);
  expect(`${dumps}${gateway.output()}`).not.toContain('-secret');
});
