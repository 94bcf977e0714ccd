// The permit scripts on a real Redis but a simulated clock, so that how much of a quota they use can be
// tested on any machine. bench/scenarios/relay.ts measures the same on real processes.
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { paceLimits, parseLimits } from '../../src/core/relay/pacing.ts';
import { planOf } from '../../src/core/relay/pool.ts';
import { costOf } from '../../src/core/relay/tokens.ts';
import { Permits } from '../../src/queue/relay/permits.ts';
import { startRedis } from '../support/redis.ts';
import { peakOf, quotaUsed, refusalAt } from '../support/upstream.ts';

const VALID_MS = 12;
const TIMER_LATE_MS = 2;
const LATENCY_MS = 100;
const fractions = fc.sample(fc.noBias(fc.nat(999)), { seed: 4, numRuns: 2000 }).map((n) => n / 1000);
let client;
let runs = 0;

beforeAll(async () => {
  ({ client } = await startRedis());
});

/** A turn that holds one job, and whose scripts take the time from `clock`. */
async function turnOn(clock) {
  const base = `{run${++runs}}:`;
  const holdJob = `redis.call('SET', KEYS[1], cmsgpack.pack({ id = 'job', turn = 'turn', owner = 'app', priority = 'low' }))`;
  await client.eval(holdJob, 1, `${base}job:job`);
  await client.set(`${base}lock`, 'turn');
  const shas = new Map();
  async function run({ source }, request) {
    if (!shas.has(source)) {
      shas.set(
        source,
        await client.script('LOAD', source.replace("redis.call('TIME')", '{ 1.8e9, request.us }')),
      );
    }
    const timed = JSON.stringify({ ...request, us: Math.round(clock.ms * 1000) });
    return JSON.parse((await client.evalsha(shas.get(source), 1, `${base}format`, timed))[0]);
  }
  return { target: 'upstream.api', token: 'turn', lockKey: `${base}lock`, link: { run } };
}

/** Sends `count` calls as fast as they are permitted, and gives what the upstream saw. */
async function simulate({ configured = [], enforced, count, retryAfter = true, tokensOf = (_n) => [0, 0] }) {
  const clock = { ms: 0 };
  const permits = new Permits(
    await turnOn(clock),
    planOf({ name: 'api', limits: configured }, (texts) => paceLimits(parseLimits(texts))),
  );
  const [calls, accepted, replies] = [[], [], []];
  let askAt = 0;
  while (accepted.length < count && calls.length < 2 * count) {
    replies.sort((a, b) => a.at - b.at);
    if (replies[0]?.at <= askAt) {
      const { at, report } = replies.shift();
      clock.ms = askAt = at;
      await permits.close(report);
      continue;
    }
    clock.ms = askAt;
    const [reserved, used] = tokensOf(accepted.length).map((tokens) => costOf(tokens, 0));
    const applicant = { id: 'job', model: '', cost: reserved, repeatable: true, tried: {}, excluded: {} };
    const [{ permit, askInMs = 0 }] = await permits.take([applicant], VALID_MS);
    askAt = clock.ms + askInMs + TIMER_LATE_MS;
    if (permit) {
      const call = { at: clock.ms + 30 * fractions[calls.length % fractions.length], tokens: used.tokens };
      call.at = Math.max(call.at, calls.at(-1)?.at ?? 0);
      const seconds = refusalAt(accepted, enforced, call);
      call.refused = seconds !== undefined;
      calls.push(call);
      if (!call.refused) accepted.push(call);
      const learnt = call.refused
        ? { sign: 'refused', pauseMs: retryAfter ? seconds * 1000 : undefined }
        : { sign: 'answered' };
      const report = { id: 'job', permit, wasSent: true, reserved, used, quotas: [], ...learnt };
      replies.push({ at: call.at + (call.refused ? 5 : LATENCY_MS), report });
    }
  }
  return calls;
}

const perSecond = { count: 50, windowMs: 1000 };

test.each([
  { configured: ['50/s'], enforced: [perSecond], count: 1000 },
  {
    configured: ['3/s', '10/10s'],
    enforced: [
      { count: 3, windowMs: 1000 },
      { count: 10, windowMs: 10_000 },
    ],
    count: 60,
  },
  { configured: ['200/min'], enforced: [{ count: 200, windowMs: 60_000 }], count: 650 },
  {
    configured: ['20000 tokens/s'],
    enforced: [{ unit: 'tokens', count: 20_000, windowMs: 1000 }],
    count: 1000,
    tokensOf(n) {
      const reserved = Math.ceil(20 + 980 * fractions[n] ** 2);
      return [reserved, Math.ceil(reserved * (0.5 + fractions[n + 1000] / 2))];
    },
  },
])('$configured is never passed, and 90% of it is used', async (scenario) => {
  const calls = await simulate(scenario);
  for (const limit of scenario.enforced) expect(peakOf(calls, limit)).toBeLessThanOrEqual(limit.count);
  expect(quotaUsed(calls, scenario.enforced.at(-1))).toBeGreaterThanOrEqual(90);
});

test.each([
  { limit: perSecond, retryAfter: true, count: 1000 },
  { limit: perSecond, retryAfter: false, count: 1000 },
  { limit: { count: 5, windowMs: 1000 }, retryAfter: true, count: 300 },
  { limit: { count: 100, windowMs: 60_000 }, retryAfter: true, count: 650 },
  // The weak case that the manual names.
  { limit: { count: 100, windowMs: 60_000 }, retryAfter: false, count: 650, refusedMax: 0.1 },
])('an unknown limit is found: %j', async ({ limit, refusedMax = 0.05, ...scenario }) => {
  const calls = await simulate({ ...scenario, enforced: [limit] });
  expect(calls.filter(({ refused }) => refused).length / calls.length).toBeLessThan(refusedMax);
  expect(quotaUsed(calls, limit)).toBeGreaterThanOrEqual(80);
});
