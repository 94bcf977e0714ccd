import { expect, test } from 'vitest';
import { check, judgeMemory } from './check.ts';
import { FAULTS, faultOf } from './plan.ts';

const end = { id: 'a', status: 'succeeded', completedAt: 'noon', answer: [8] };
const delivery = { ...end, webhookId: 'msg_a', verified: true, accepted: true };
const audit = { ...end, delivery: 'delivered' };
const soundJob = {
  n: 7,
  model: 'one',
  id: 'a',
  webhook: true,
  sightings: [end],
  deliveries: [delivery],
  audit,
};
const alone = (sighting) => ({
  webhook: false,
  sightings: [{ ...end, ...sighting }],
  deliveries: [],
  audit: undefined,
});
const callsAt = (...times) => times.map((at, n) => ({ method: 'POST', n, tries: 0, notBefore: at, at }));

function broken({ job, counters, faults = [], calls = [], thaws = [] }) {
  const records = {
    jobs: [{ ...soundJob, ...job }],
    faults,
    counters: {
      'accepted|model.one': '2',
      'succeeded|model.one': '1',
      'abandoned|model.one': '1',
      ...counters,
    },
    upstream: { calls, limit: 2, thaws },
  };
  return check(records).map(({ promise }) => promise);
}

test.each([
  ['a sound run', {}],
  ['a repeated webhook', { job: { deliveries: [delivery, delivery] } }],
  ['a failure that names a fault', { job: alone({ status: 'failed', code: 'too_many_attempts' }) }],
  ['calls at the very limit', { calls: callsAt(0, 1, 1000, 1001) }],
  ['one late call from a frozen worker', { calls: callsAt(0, 1, 2), thaws: [0] }],
])('accepts %s', (_, change) => {
  expect(broken(change)).toEqual([]);
});

test.each([
  ['a job that never ended', { job: alone({ completedAt: null }) }, 'unfinished'],
  ['a result that then vanished', { job: { audit: { status: 'HTTP 404' } } }, 'unfinished'],
  ['a caller who waited in vain', { job: alone({ status: 'failed', code: 'wait_timeout' }) }, 'stalled'],
  ['a worker that was not restarted', { faults: [{ trouble: 'Timed out' }] }, 'absent'],
  ['a lost job that no caller knew of', { counters: { 'accepted|model.two': '1' } }, 'unfinished'],
  ['a job counted as ending twice', { counters: { 'failed|model.one': '1' } }, 'twice'],
  ['a result that was replaced', { job: { audit: { ...audit, completedAt: 'dusk' } } }, 'twice'],
  ['two jobs for one idempotency key', { job: { sightings: [{ ...end, id: 'b' }] } }, 'twice'],
  ["another model's answer", { job: { model: 'two' } }, 'wrong'],
  ['a cancellation that nobody asked for', { job: alone({ status: 'canceled' }) }, 'wrong'],
  ['good input that was blamed', { job: alone({ status: 'failed', code: 'invalid_input' }) }, 'wrong'],
  ['no webhook', { job: { deliveries: [] } }, 'webhook'],
  [
    'a refused webhook that was not retried',
    { job: { deliveries: [{ ...delivery, accepted: false }] } },
    'webhook',
  ],
  ['a bad signature', { job: { deliveries: [{ ...delivery, verified: false }] } }, 'webhook'],
  [
    'a changing webhook id',
    { job: { deliveries: [delivery, { ...delivery, webhookId: 'msg_b' }] } },
    'webhook',
  ],
  ['one call too many across a window edge', { calls: callsAt(900, 1100, 1899) }, 'upstream'],
  ['two late calls from one frozen worker', { calls: callsAt(0, 1, 2, 3), thaws: [0] }, 'upstream'],
  ['a repeated POST', { calls: [...callsAt(0), ...callsAt(5000)] }, 'repeated'],
])('catches %s', (_, change, promise) => {
  expect(broken(change)).toEqual([promise]);
});

test('memory is level after a warm-up and through collections, but not with a slow leak', () => {
  const series = (at) => Array.from({ length: 200 }, (_, index) => at(index));
  expect(
    judgeMemory(
      series((index) => Math.min(100, 4 * index) + (index % 10)),
      8,
    ).level,
  ).toBe(true);
  expect(
    judgeMemory(
      series((index) => 100 + index / 10),
      8,
    ).level,
  ).toBe(false);
});

test('a seed deals every kind of fault before it repeats one', () => {
  const deal = (seed) =>
    FAULTS.map((_, index) => faultOf(seed, index)).map(({ harm, victim }) => harm + victim);
  expect(new Set(deal(1)).size).toBe(FAULTS.length);
  expect(deal(1)).toEqual(deal(1));
  expect(deal(1)).not.toEqual(deal(2));
});
