import { expect, test } from 'vitest';
import { tensorOf } from '../../src/core/tensor/tensor.ts';
import { tensorToJson } from '../../src/core/tensor/to-json.ts';

test('JSON is refused by its shape, with no values read, even if it has none', () => {
  for (const shape of [[70e6], [1e9, 0]])
    expect(() => tensorToJson({ type: 'uint8', shape, bytes: undefined })).toThrow(/too long as JSON/);
});

test('the tensors of a result share one bound', () => {
  const tensor = tensorOf('int32', [2, 2], Int32Array.of(10, 20, 30, 40));
  const budget = { length: 2 * '[[10,20],[30,40]]'.length - 1 };
  expect(tensorToJson(tensor, budget).text).toBe('[[10,20],[30,40]]');
  expect(() => tensorToJson(tensor, budget)).toThrow(/too long as JSON/);
});

test('long lists are whole across the blocks in which they are encoded', () => {
  const values = Int32Array.from({ length: 70_000 }, (_, index) => index);
  for (const shape of [[70_000], [70_000, 1]])
    expect(
      JSON.parse(tensorToJson(tensorOf('int32', shape, values)).text)
        .flat()
        .join(),
    ).toBe(values.join());
});
