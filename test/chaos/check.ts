// Judges a run from its records alone.
import { isDeepStrictEqual } from 'node:util';
import { ADDS } from './plan.ts';

export const PROMISES = {
  unfinished: 'no final state',
  twice: 'two final states',
  wrong: 'wrong answer',
  webhook: 'missing or bad webhook',
  upstream: 'upstream limit broken',
  repeated: 'POST sent twice',
  stalled: 'synchronous call timed out',
  absent: 'process never came back',
};

/** Failures that the faults can rightly cause. Each is a final state, with its reason. */
const CASUALTIES = ['too_many_attempts', 'engine_crashed', 'model_unavailable', 'outcome_unknown'];

const WINDOW_MS = 1000;

export const finalsOf = (job) =>
  [...job.sightings, ...job.deliveries, job.audit].filter((sighting) => sighting?.completedAt);

function isRight(job, { status, code, answer }) {
  if (status === 'succeeded')
    return isDeepStrictEqual(answer, [job.relay ? 2 * job.n : job.n + ADDS[job.model]]);
  if (status === 'canceled') return Boolean(job.cancels);
  return CASUALTIES.includes(code) || (code === 'deadline_exceeded' && Boolean(job.expires));
}

function* faultsOfJob(job) {
  const finals = finalsOf(job);
  const [first] = finals;
  if (!first || (job.audit && !job.audit.completedAt)) return yield 'unfinished';
  if (first.code === 'wait_timeout') return yield 'stalled';
  const ends = finals.map(({ id, status, code, completedAt, answer }) => [
    id,
    status,
    code,
    completedAt,
    answer,
  ]);
  if (ends.some((end) => !isDeepStrictEqual(end, ends[0]))) yield 'twice';
  if (job.trouble || !finals.every((final) => isRight(job, final))) yield 'wrong';

  const sound = job.deliveries.every(
    (each) => each.completedAt && each.verified && each.webhookId === `msg_${job.id}`,
  );
  const arrived = job.deliveries.some(({ accepted }) => accepted);
  const recorded = !job.audit || job.audit.delivery === 'delivered';
  if (job.webhook ? !(sound && arrived && recorded) : job.deliveries.length > 0) yield 'webhook';
}

/** Redis's own totals, which also cover the jobs whose callers never heard back. */
export function* checkTotals(counters) {
  const sum = (...names) =>
    Object.entries(counters)
      .filter(([counter]) => names.includes(counter.split('|')[0]))
      .reduce((total, [, count]) => total + Number(count), 0);
  const [accepted, ended] = [sum('accepted'), sum('succeeded', 'failed', 'canceled', 'abandoned')];
  if (ended !== accepted) yield { promise: ended < accepted ? 'unfinished' : 'twice', accepted, ended };
}

/** A worker frozen in mid-send may be one call late, so each thaw in a window allows one more. */
function* checkUpstream({ calls, limit, thaws }) {
  for (const [index, { notBefore }] of calls.entries()) {
    const late = thaws.filter((at) => Math.abs(at - notBefore) <= WINDOW_MS).length;
    const over = calls[index + limit + late];
    if (over && over.at - notBefore < WINDOW_MS) {
      yield { promise: 'upstream', calls: limit + late + 1, withinMs: over.at - notBefore, at: over.at };
    }
  }
  const posted = new Set();
  for (const { method, n, tries } of calls) {
    if (method !== 'POST' || n === undefined) continue;
    if (posted.has(`${n} ${tries}`)) yield { promise: 'repeated', n };
    posted.add(`${n} ${tries}`);
  }
}

/** Every broken promise, with its evidence. */
export function check({ jobs, faults, counters, upstream }) {
  return [
    ...jobs.flatMap((job) => [...faultsOfJob(job)].map((promise) => ({ promise, job }))),
    ...faults.filter(({ trouble }) => trouble).map((fault) => ({ promise: 'absent', fault })),
    ...checkTotals(counters),
    ...checkUpstream(upstream),
  ];
}

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/**
 * Compares the last quarter of the samples with the second, since the first is spent warming up.
 * `slackBytes` is the noise of a heap that grows and is collected.
 */
export function judgeMemory(samples, slackBytes) {
  const quarter = Math.floor(samples.length / 4);
  const [before, after] = [median(samples.slice(quarter, 2 * quarter)), median(samples.slice(-quarter))];
  return { before, after, level: after <= before + Math.max(slackBytes, before / 20) };
}
