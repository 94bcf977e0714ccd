import { expect, test } from 'vitest';
import { describeStatus } from '../../src/cli/commands/status/describe.ts';

test('text from the server cannot command the terminal', () => {
  const hostile = 'a\x1b[2J\x9b\r\u202eb';
  const traffic = { name: hostile, queued: 3, running: 1, oldest_age: 2 };
  const shown = describeStatus('http://127.0.0.1:1', {
    models: [
      { ...traffic, state: 'failed', version: hostile, error: hostile, loads: 1, bottleneck: 'Add slices.' },
    ],
    slices: [
      { id: hostile, live: true, busy: 0.5, cores: [0], pinned: true, devices: [], models: [hostile] },
    ],
    upstreams: [{ ...traffic, state: 'ready', use: [{ limit: '20/s', used: 5 }] }],
    deaths: [{ at: hostile, process: 'engine', cause: hostile, fix: hostile }],
    queue: { bytes: 0 },
  });
  expect(shown.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  for (const part of ['a\\u001b[2J', ': Add slices.', '5 of 20/s', '50%']) expect(shown).toContain(part);
});

test.each([true, false])('a lack of slices is remarked on only for a model (pipeline: %s)', (pipeline) => {
  const models = [{ name: 'a', version: 'v', state: 'ready', queued: 0, running: 0, loads: 0, pipeline }];
  const status = { models, slices: [], upstreams: [], deaths: [], queue: { bytes: 0 } };
  expect(describeStatus('http://127.0.0.1:1', status).includes('No slice is running')).toBe(!pipeline);
});
