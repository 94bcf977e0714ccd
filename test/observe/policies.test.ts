import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bottleneckOf } from '../../src/core/metrics/bottleneck.ts';
import { gauge } from '../../src/core/metrics/exposition.ts';
import { batchRows, Histogram, readHistogram, stageMs } from '../../src/core/metrics/histogram.ts';
import { Meter } from '../../src/core/metrics/meter.ts';
import { stagesOf } from '../../src/core/prediction.ts';
import { stageNames, sumStages } from '../../src/core/stages.ts';

const adderTo = (totals) => (name, amount) => {
  totals[name] = (totals[name] ?? 0) + amount;
};

const timed = (preparingFrom, prepareMs) => ({
  job: { createdAt: 1000, startAt: 1030, startedAt: 1100 },
  timings: { prepareMs, runMs: 5, finishMs: 2 },
  preparingFrom,
  finishingFrom: preparingFrom + prepareMs + 9,
});

test('a histogram adds up the same however its observations are split among processes', () => {
  const values = fc.array(fc.integer({ min: 1, max: 700 }));
  const property = fc.property(fc.array(values), (processes) => {
    const totals = {};
    for (const observed of processes) {
      const histogram = new Histogram(batchRows);
      for (const [index, value] of observed.entries()) {
        histogram.observe(value);
        if (index % 3 === 0) histogram.flush('model.a', adderTo(totals));
      }
      histogram.flush('model.a', adderTo(totals));
    }
    const all = processes.flat();
    expect(readHistogram(batchRows, totals, 'model.a')).toEqual({
      buckets: batchRows.bounds.map((bound) => ({
        bound,
        count: all.filter((value) => value <= bound).length,
      })),
      count: all.length,
      sum: all.reduce((sum, value) => sum + value, 0),
    });
  });
  fc.assert(property, { seed: 1 });
});

test("a label's value cannot end its line or its quotes", () => {
  expect(gauge('a', 'A.', [[{ name: 'x"\\\ny' }, 1]])).toContain('a{name="x\\"\\\\\\ny"} 1\n');
});

describe('a meter', () => {
  test('splits a job as its prediction does', () => {
    const [meter, totals, job] = [new Meter('model.a'), {}, timed(50, 3)];
    meter.addJob(job);
    meter.flush(adderTo(totals));
    const stages = stagesOf({ ...job.job, finishedAt: 1114, report: job });
    for (const stage of stageNames)
      expect(readHistogram(stageMs[stage], totals, 'model.a').sum).toBe(stages[stage]);
  });

  test('counts jobs that are prepared side by side once, in whatever order they end', () => {
    const property = fc.property(fc.array(fc.tuple(fc.nat(100), fc.nat(20))), (spans) => {
      const meter = new Meter('model.a');
      for (const [from, ms] of spans) meter.addJob(timed(from, ms));
      meter.endTick();
      const covered = spans.flatMap(([from, ms]) => Array.from({ length: ms }, (_, at) => from + at));
      expect(meter.recent.preparing).toBe(new Set(covered).size);
    });
    fc.assert(property, { seed: 1 });
  });

  test('forgets a job after thirty ticks', () => {
    const meter = new Meter('model.a');
    meter.addJob(timed(0, 1));
    for (let tick = 0; tick < 30; tick++) meter.endTick();
    expect(meter.recent.jobs).toBe(1);
    meter.endTick();
    expect(meter.recent.jobs).toBe(0);
  });
});

const busy = { jobs: 100, prepare: 100, preparing: 100, run: 3200, running: 400 };

test.each([
  ['nothing happens', {}, {}, null],
  ['the engine sets the pace', {}, busy, 'Running the model is the slowest step (4 ms a job).'],
  [
    'a batch shares its run',
    {},
    { ...busy, prepare: 900, preparing: 900 },
    /^Preparing .*9 ms a job against 4 ms/,
  ],
  ['preparations overlap', {}, { ...busy, prepare: 9000, preparing: 300 }, /^Running the model/],
  ['results are slow', {}, { ...busy, finish: 700, finishing: 700 }, /^Finishing results/],
  [
    'jobs queue',
    {},
    { ...busy, queue: 196_700 },
    /^Jobs wait in the queue \(2 s of 2 s\): add slices.* Running/,
  ],
  ['one job waited', {}, { jobs: 1, queue: 900, run: 1, running: 1 }, /^Running the model/],
  [
    'few slow jobs queue',
    { oldestMs: 9e4 },
    { jobs: 2, queue: 9e4, run: 3e4, running: 3e4 },
    /^Jobs wait in/,
  ],
  [
    'a key is smoothed',
    {},
    { ...busy, smoothing: 90_000, queue: 500 },
    /^Jobs are held back by their key's rate/,
  ],
  ['no worker is up', { state: 'offline', oldestMs: 5000, isServed: false }, {}, /no worker offers/],
  ['it is loading', { state: 'loading', oldestMs: 5000 }, busy, /for the model to load/],
  ['others have the slices', { oldestMs: 5000, isServed: false }, busy, /serve other models/],
  ['a batch is stuck', { oldestMs: 5000 }, {}, /none has succeeded lately/],
])('the bottleneck when %s', (_, situation, totals, expected) => {
  const recent = { ...sumStages([]), ...totals };
  const statement = bottleneckOf({ state: 'ready', oldestMs: 0, isServed: true, ...situation, recent });
  expect(statement).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
});
