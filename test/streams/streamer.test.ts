import { expect, test } from 'vitest';
import { Streamer } from '../../workers/consumer/streamer.ts';
import { until } from '../support/processes.ts';

test('it runs `concurrency` jobs at a time, holds a dropped one’s place until it stops, and traces each', async () => {
  const [started, outcomes, spans] = [new Map(), [], []];
  const generator = {
    concurrency: 2,
    generate: ({ payload }, emit, signal) =>
      new Promise((end) => started.set(payload, { emit, signal, end })),
  };
  const listener = { onOutcome: (outcome) => outcomes.push(outcome), onSuccess() {}, onBatch() {} };
  const tracer = { start: (name) => ({ end: (result) => spans.push([name, result?.attributes]) }) };
  const streamer = new Streamer(
    { model: { version: 'v' } },
    generator,
    { flush() {}, forget() {} },
    listener,
    {
      tracer,
    },
  );
  for (const id of 'abc') streamer.add({ id, payload: id, target: 'model.m', spec: { traceparent: 't' } });
  streamer.drop('a');
  expect([[...started.keys()], started.get('a').signal.aborted, streamer.rowsWanted]).toEqual([
    ['a', 'b'],
    true,
    0,
  ]);

  started.get('a').end({});
  const last = await until(() => started.get('c'));
  last.emit('"word"');
  last.emit('{"usage":{"prompt_tokens":3,"completion_tokens":1}}');
  last.end({});
  await until(() => outcomes.length > 0);
  expect(outcomes).toMatchObject([{ id: 'c', report: { version: 'v', tokens: 3, outputTokens: 1 } }]);
  expect(spans.at(-1)).toEqual([
    'process m',
    { 'sluice.job.state': 'succeeded', 'sluice.model.version': 'v' },
  ]);
  expect(streamer.rowsWanted).toBe(1);
});
