import { expect, test } from 'vitest';
import { stringTensor, tensorOf } from '../../src/core/tensor/tensor.ts';
import { isCloseEnough, measureAgreement } from '../../workers/models/derive/int8/agreement.ts';
import { CALIBRATION_TEXTS, CHECK_SEARCHES } from '../../workers/models/derive/int8/texts.ts';

/** Groups are separated by "|", inputs by ";" and values by spaces. */
const answers = (text) =>
  text.split('|').map((group) =>
    group.split(';').map((values) => {
      const floats = Float32Array.from(values.trim().split(' '), Number);
      return { y: tensorOf('float32', [1, floats.length], floats) };
    }),
  );

test.each([
  ['embedding', '1 0 | 3 4', '2 0 | 4 3', 'cosine', 0.98, 0.96, false],
  ['embedding', '1 0 | 3 4', '1 0 | 3 NaN', 'cosine', 0.5, 0, false],
  ['rerank', '1; 2; 3 | 9; 5; 1', '11; 12; 13 | 9; 5; 1', 'rank', 1, 1, true],
  ['rerank', '1; 2; 3', '2; 1; 3', 'rank', 0.6667, 0.6667, false],
  ['text-classification', '1 2 | 2 1', '0 9 | 1 2', 'label', 0.5, 0, false],
  ['text-classification', '4 | 4', '4 | 3', 'value', 0.875, 0.75, false],
  ['tensor', '3 4', '6 8', 'value', 0, 0, false],
  ['tensor', '0 | 10 | 10', '0.3 | 10 | 10', 'value', 0.99, 0.97, true],
  ['tensor', '-Infinity NaN 10', '-Infinity NaN 10.1', 'value', 0.99, 0.99, true],
  ['tensor', '1 2', '1 2 3', 'value', 0, 0, false],
])('%s: %s against %s', (task, original, quantised, measure, mean, least, isServed) => {
  const agreement = measureAgreement(task, answers(original), answers(quantised));
  expect(agreement).toMatchObject({ measure, mean, least });
  expect(isCloseEnough(agreement)).toBe(isServed);
});

test('outputs that are not floats must be equal', () => {
  const labels = (...names) => [[{ label: stringTensor([names.length], names) }]];
  expect(measureAgreement('tensor', labels('cat', 'dog'), labels('cat', 'cow')).mean).toBe(0.5);
});

test('no text both calibrates and checks', () => {
  const checks = CHECK_SEARCHES.flatMap(({ query, documents }) => [query, ...documents]);
  expect(checks.filter((text) => CALIBRATION_TEXTS.includes(text))).toEqual([]);
});
