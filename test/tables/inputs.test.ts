import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readTensorInput } from '../../src/core/input/tensor.ts';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { arrayTypes, elementCount, fitsShape, stringTensor, valuesOf } from '../../src/core/tensor/tensor.ts';
import { tensorToJson } from '../../src/core/tensor/to-json.ts';

const signatureOf = (...inputs) => ({
  inputs: inputs.map(([name, type, shape, features]) => ({ name, type, shape, features })),
  outputs: [],
});
const named = signatureOf(['age', 'float32', ['', 1]], ['plan', 'string', ['']]);
const matrix = signatureOf(['x', 'float32', ['n', 2], ['x', 'y']]);
const read = (json, signature, isBatched = true) => readTensorInput(parseJson(json), signature, isBatched);
const floatsOf = ({ pieces }, name) => pieces.map((feeds) => [...valuesOf('float32', feeds[name])]);

test('a tensor of any type, rank and shape can be sent as JSON', () => {
  const dims = fc.array(fc.tuple(fc.nat(3), fc.boolean()), { maxLength: 5 });
  const types = fc.constantFrom('string', ...Object.keys(arrayTypes));
  fc.assert(
    fc.property(types, dims, fc.infiniteStream(fc.nat(255)), (type, axes, random) => {
      const shape = axes.map(([size]) => size);
      // After an empty dimension, lists cannot say how long a variable one is.
      const declared = axes.map(([size, isFixed], axis) =>
        isFixed || shape.slice(0, axis).includes(0) ? size : 'n',
      );
      // One row that ends in an empty list is written the same way, and that reading comes first.
      fc.pre(shape.indexOf(0) !== shape.length - 2 || !fitsShape([1, ...shape.slice(0, -1)], declared));
      const count = elementCount(shape) * (arrayTypes[type]?.BYTES_PER_ELEMENT ?? 1);
      const bytes = Uint8Array.from(
        { length: count },
        () => random.next().value % (type === 'bool' ? 2 : 256),
      );
      const tensor =
        type === 'string'
          ? stringTensor(
              shape,
              Array.from(bytes, (code) => String.fromCharCode(code)),
            )
          : { type, shape, bytes };
      const { text } = tensorToJson(tensor);
      const [{ x }] = read(`{"x":${text}}`, signatureOf(['x', type, declared])).pieces;
      expect([x.shape, tensorToJson(x).text]).toEqual([shape, text]);
    }),
    { seed: 1, numRuns: 400 },
  );
});

test('a shape that lists cannot show can be stated', () => {
  const any = signatureOf(['x', 'int8', ['a', 'b', 'c']]);
  expect(read('{"x":{"shape":[0,5,2],"data":[]}}', any).pieces[0].x.shape).toEqual([0, 5, 2]);
  expect(() => read('{"x":{"shape":[1,1,2],"data":[1]}}', any)).toThrow('expected 2 values');
  expect(() => read('{"x":{"shape":[1,1,-1],"data":[1]}}', any)).toThrow('"shape" and "data"');
  expect(() => read('{"x":{"shape":[9999,9999,0],"data":[]}}', any)).toThrow('at most');
});

test('records are matched by name, and share a run only if the model batches', () => {
  const list = '[{"x":1,"y":true},{"y":NaN,"x":-Infinity}]';
  expect(floatsOf(read(list, matrix), 'x')).toEqual([[1, 1, -Infinity, Number.NaN]]);
  expect(floatsOf(read(list, matrix, false), 'x')).toEqual([
    [1, 1],
    [-Infinity, Number.NaN],
  ]);
  expect(read('{"x":[[1,2]]}', matrix).form).toBe('tensors');
  expect(read('[]', matrix)).toEqual({ pieces: [], form: 'records' });
  const ragged = read('[{"v":[1]},{"v":[2]},{"v":[3,4]}]', signatureOf(['v', 'float32', ['n', 'm']]));
  expect(floatsOf(ragged, 'v')).toEqual([
    [1, 2],
    [3, 4],
  ]);
});

test.each([
  [named, '[{"age":1,"plan":"a"},{"age":"old","plan":"a"}]', 'input[1].age: expected a number'],
  [named, '[{"age":1,"plan":"a"},{"plan":"a"}]', 'input[1].age: expected a value, or null'],
  [named, '[{"age":1,"plan":"a"},5]', 'input[1]: expected an object'],
  [named, '[{"age":1,"plan":"a","Age":2}]', 'input[0].Age: this model has no such input'],
  [named, '[{"age":[1,2],"plan":"a"}]', 'input[0].age: expected one row'],
  [named, '{"age":1,"plan":NaN}', 'write the value that stood for it in training'],
  [matrix, '{"x":1}', 'input.y: expected a value'],
  [matrix, '{"x":1,"y":[2]}', 'input.y: expected one value'],
  [signatureOf(['input', 'float32', ['n', 2]]), '{"a":1,"b":2}', '`features`'],
])('a refusal names the record and the column (%#)', (signature, json, words) => {
  expect(() => read(json, signature)).toThrow(words);
});

test('a list is bounded, more tightly where each record is a run', () => {
  const list = (length) => new Array(length).fill({ x: 1, y: 2 });
  expect(() => readTensorInput(list(25_001), matrix, true)).toThrow(
    'at most 25000 records, got 25001. Send them in parts, or run the file through `sluice predict`',
  );
  expect(() => readTensorInput(list(2049), matrix, false)).toThrow('runs unbatched');
});

test('bare NaN is read only outside strings, and a rounded number never becomes an exact one', () => {
  expect(parseJson('["NaN \\" NaN", NaN, "\\\\", Infinity]')).toEqual(['NaN " NaN', null, '\\', 'Infinity']);
  expect(() => parseJson('[NaNa]')).toThrow('not valid JSON');
  const forwarded = stringifyJson(parseJson('{"x":[9007199254740993.0]}'));
  expect(() => read(forwarded, signatureOf(['x', 'int64', ['n']]))).toThrow('a whole number');
});
