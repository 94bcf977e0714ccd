import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { fromHalf, toHalf } from '../../src/core/tensor/floats.ts';
import { decodeFrame, encodeFrame } from '../../src/core/tensor/frame.ts';
import { tensorFromJson } from '../../src/core/tensor/from-json.ts';
import { arrayTypes, stringsOf, stringTensor, tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { tensorToJson } from '../../src/core/tensor/to-json.ts';

fc.configureGlobal({ seed: 20, numRuns: 300 });

describe('exact JSON', () => {
  it('agrees with JSON.parse wherever no integer is too large for a double', () => {
    const text = fc.json().filter((json) => !/\d{16}/.test(json.replace(/\.\d+/g, '')));
    fc.assert(fc.property(text, (json) => void expect(parseJson(json)).toEqual(JSON.parse(json))));
  });

  it('keeps every 64-bit integer, and leaves digits in strings and fractions alone', () => {
    fc.assert(
      fc.property(fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n), (value) => {
        const text = `{"a\\"${value}":[${value},"${value}",0.12345678901234568]}`;
        expect(stringifyJson(parseJson(text))).toBe(text);
      }),
    );
  });

  it('spells out non-finite numbers', () => {
    expect(stringifyJson([Number.NaN, Infinity, -Infinity, -0])).toBe('["NaN","Infinity","-Infinity",-0.0]');
  });

  it('refuses deep nesting, but not brackets inside strings', () => {
    expect(() => parseJson('['.repeat(1e6))).toThrow(/deeper than 64/);
    expect(parseJson(JSON.stringify('['.repeat(1000)))).toHaveLength(1000);
  });

  it('refuses millions of empty lists before parsing them', () => {
    expect(() => parseJson(`[${'[],'.repeat(3e6)}[]]`)).toThrow(/over 2097152 lists/);
  });

  it('accepts a byte-order mark, and refuses bytes that are not UTF-8', () => {
    expect(parseJson(Buffer.from('\ufeff{"a":1}'))).toEqual({ a: 1 });
    expect(() => parseJson(Buffer.from([34, 0xe9, 34]))).toThrow(/not valid JSON/);
  });
});

describe('tensors', () => {
  it.each(Object.keys(arrayTypes))('writes %s so that it reads back to the same values', (type) => {
    const width = arrayTypes[type].BYTES_PER_ELEMENT;
    const numbers = (tensor) =>
      Array.from(valuesOf(type, tensor), (v) => (type === 'float16' ? fromHalf(v) : v));
    fc.assert(
      fc.property(
        fc.uint8Array({ minLength: 6 * width, maxLength: 6 * width, max: type === 'bool' ? 1 : 255 }),
        (bytes) => {
          const tensor = { type, shape: [2, 3], bytes };
          const back = tensorFromJson(parseJson(tensorToJson(tensor).text), type, 'x');
          expect([back.shape, numbers(back)]).toEqual([[2, 3], numbers(tensor)]);
        },
      ),
    );
  });

  it('writes float32 briefly', () => {
    expect(tensorToJson(tensorOf('float32', [3], Float32Array.of(0.1, -2.5e-7, 3))).text).toBe(
      '[0.1,-2.5e-7,3]',
    );
  });

  it('writes every small float32 fraction so that it reads back', () => {
    const fractions = fc.float32Array({ min: -1, max: 1, noNaN: true, minLength: 50 });
    const spread = fractions.map((values) =>
      values.map((value, at) => Math.sin(value * 1e6 + at) / 10 ** (at % 7)),
    );
    fc.assert(
      fc.property(fc.oneof(fractions, spread), (values) => {
        const { text } = tensorToJson(tensorOf('float32', [values.length], values));
        expect(Float32Array.from(JSON.parse(text))).toEqual(values);
      }),
    );
  });

  it('writes long float32 rows whole', () => {
    const values = Float32Array.from({ length: 20_000 }, (_, at) => Math.sin(at) * 10 ** ((at % 60) - 30));
    const rows = JSON.parse(tensorToJson(tensorOf('float32', [2, 10_000], values)).text);
    expect(rows.map((row) => Float32Array.from(row))).toEqual([
      values.slice(0, 10_000),
      values.slice(10_000),
    ]);
  });

  it('rounds to the nearest half-precision value, ties to even', () => {
    for (let bits = 0; bits < 0x7bff; bits++) {
      const [low, high] = [fromHalf(bits), fromHalf(bits + 1)];
      const rounded = [low, low * 0.6 + high * 0.4, (low + high) / 2, low * 0.4 + high * 0.6].map(toHalf);
      if (String(rounded) !== String([bits, bits, bits + (bits % 2), bits + 1]))
        expect.fail(`${bits}: ${rounded}`);
    }
    expect([fromHalf(0x3c00), fromHalf(0x7bff), fromHalf(1)]).toEqual([1, 65504, 2 ** -24]);
  });

  it.each([
    ['int64', '[1.5]'],
    ['int64', '[9223372036854775808]'],
    ['int64', '[9007199254740993.0]'],
    ['uint8', '[300]'],
    ['uint64', '[-1]'],
    ['float32', '[1e39]'],
    ['float16', '[70000]'],
    ['int64', '[null]'],
    ['string', '[NaN]'],
    ['float32', '["1"]'],
    ['bool', '[1]'],
    ['string', '[1]'],
  ])('refuses %s from %s', (type, json) => {
    expect(() => tensorFromJson(parseJson(json), type, 'x')).toThrow(/^x\[0\]: expected .+, got /);
  });

  it('names the place where an array is ragged', () => {
    expect(() =>
      tensorFromJson(
        [
          [[1], [2]],
          [[3], [4, 5]],
        ],
        'int8',
        'x',
      ),
    ).toThrow('x[1][1]: expected a list of 1');
    expect(() => tensorFromJson([1, [2]], 'int8', 'x')).toThrow(/^x\[1\]: .* got a list of 1/);
  });

  it('carries any tensors through a frame, at any alignment', () => {
    fc.assert(
      fc.property(
        fc.array(fc.string({ unit: 'grapheme' })),
        fc.float64Array(),
        fc.nat(7),
        (strings, floats, shift) => {
          const tensors = {
            s: stringTensor([strings.length], strings),
            f: tensorOf('float64', [floats.length], floats),
          };
          const shifted = Buffer.concat([Buffer.alloc(shift), encodeFrame(tensors, { id: 1 })]).subarray(
            shift,
          );
          const { head, tensors: back } = decodeFrame(shifted);
          expect([head, stringsOf(back.s), valuesOf('float64', back.f)]).toEqual([
            { id: 1 },
            strings,
            floats,
          ]);
        },
      ),
    );
  });
});
