// Offsets, windows and entities. The real models are in spans.long.test.ts.
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { findEntities, mergeWindows } from '../../workers/models/tasks/text/entities.ts';
import { loadTokenizer } from '../../workers/models/tasks/text/tokenizer.ts';
import { windowsOf } from '../../workers/models/tasks/text/windows.ts';
import { MINILM, resolved } from '../support/hub.ts';
import { expectPythonOffsets, source } from './support.ts';

let tokenizer;
beforeAll(async () => {
  tokenizer = await loadTokenizer((await resolved({ source: MINILM })).folders);
});

test("offsets and words are Python's, in code points", () => {
  expectPythonOffsets(tokenizer, 'Xenova/all-MiniLM-L6-v2');
});

test('any text gives the same ids with offsets as without, in order and within the text', () => {
  const read = tokenizer.offsetReader();
  const unit = fc.constantFrom(...source.texts.join(''), '[MASK]');
  const holds = (text) => {
    const tokens = read(text);
    expect(tokenizer.frame(tokens.map(({ id }) => id)).ids).toEqual(tokenizer.encode(text, 512).ids);
    for (const [index, { start, end }] of tokens.entries()) {
      expect(start >= (tokens[index - 1]?.start ?? 0) && start < end && end <= [...text].length).toBe(true);
    }
  };
  fc.assert(fc.property(fc.string({ unit, maxLength: 40 }), holds), { seed: 1, numRuns: 300 });
});

test('windows hold every token, and each short span whole', () => {
  const holds = (length, room) => {
    const windows = windowsOf([...new Array(length).keys()], room);
    expect(new Set(windows.flat()).size).toBe(length);
    expect(Math.max(...windows.map((window) => window.length))).toBeLessThanOrEqual(room);
    for (const [index, next] of windows.slice(1).entries()) {
      expect(windows[index].at(-1) - next[0] + 1).toBe(Math.min(128, Math.floor(room / 2)));
    }
  };
  fc.assert(fc.property(fc.nat(2000), fc.integer({ min: 1, max: 600 }), holds), { seed: 1 });
});

const labels = ['O', 'B-PER', 'I-PER'];
// "Ada Lo ##ve Bo", where the two halves of a word disagree.
const tokens = [
  { start: 0, end: 3, isSubword: false, scores: [0, 1, 0] },
  { start: 4, end: 6, isSubword: false, scores: [0.25, 0.25, 0.5] },
  { start: 6, end: 8, isSubword: true, scores: [0.75, 0, 0.25] },
  { start: 9, end: 11, isSubword: false, scores: [0, 1, 0] },
];

test.each([
  ['simple', ['PER 0-6 0.75', 'O 6-8 0.75', 'PER 9-11 1']],
  ['first', ['PER 0-8 0.75', 'PER 9-11 1']],
  ['max', ['PER 0-3 1', 'O 4-8 0.75', 'PER 9-11 1']],
  ['average', ['PER 0-3 1', 'O 4-8 0.5', 'PER 9-11 1']],
  ['none', ['B-PER 0-3 1', 'I-PER 4-6 0.5', 'O 6-8 0.75', 'B-PER 9-11 1']],
])('the strategy %s', (strategy, expected) => {
  const entities = findEntities(tokens, (id) => labels[id], strategy);
  expect(entities.map(({ label, start, end, score }) => `${label} ${start}-${end} ${score}`)).toEqual(
    expected,
  );
});

test("an entity that a window's edge cut gives way to the whole one", () => {
  const [early, cut, whole] = [
    { start: 0, end: 3, score: 0.5 },
    { start: 10, end: 13, score: 0.9 },
    { start: 10, end: 20, score: 0.6 },
  ];
  expect(mergeWindows([[early, cut], [whole]])).toEqual([early, whole]);
});
