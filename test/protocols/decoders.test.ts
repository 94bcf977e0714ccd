import fc from 'fast-check';
import { uint8ArrayToBase64 as toBase64 } from 'uint8array-extras';
import { describe, expect, test } from 'vitest';
import { SluiceError } from '../../src/core/errors.ts';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import { datatypes, typeByDatatype } from '../../src/core/tensor/datatypes.ts';
import { arrayTypes, elementCount } from '../../src/core/tensor/tensor.ts';
import { decodeInference } from '../../src/gateway/protocols/open-inference/request.ts';
import { encodeInferReply } from '../../src/gateway/protocols/open-inference/response.ts';
import { binaryRequest, lengthPrefixed } from './support.ts';

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 6, numRuns: 300 });
const decode = ({ body, headerLength }) => decodeInference(body, headerLength);
const decodeJson = (request) => decodeInference(Buffer.from(stringifyJson(request)), undefined);

function bytesFor(datatype, count) {
  const exactly = (length) => ({ minLength: length, maxLength: length });
  if (datatype === 'BYTES')
    return fc.array(fc.string({ unit: 'binary' }), exactly(count)).map((texts) => lengthPrefixed(...texts));
  const length = count * arrayTypes[typeByDatatype[datatype]].BYTES_PER_ELEMENT;
  return fc.uint8Array({ ...exactly(length), max: datatype === 'BOOL' ? 1 : 255 }).map(Buffer.from);
}

const input = fc
  .tuple(fc.constantFrom(...datatypes), fc.array(fc.nat(4), { maxLength: 3 }))
  .chain(([datatype, shape]) =>
    bytesFor(datatype, elementCount(shape)).map((bytes) => ({ datatype, shape, bytes })),
  );
const inputs = fc
  .array(input, { minLength: 1, maxLength: 4 })
  .map((list) => list.map((each, index) => ({ name: `é${index}`, ...each })));

/** The tensors as a JSON reply spells them, which is also how a request does. */
const asJson = (tensors) => parseJson(encodeInferReply({ name: 'm' }, {}, tensors).body).outputs;

/** A 4xx with a short message, and no buffer sized by what the caller claimed. */
function expectRefusal(attempt) {
  const before = process.memoryUsage().arrayBuffers;
  let refusal;
  try {
    attempt();
  } catch (error) {
    refusal = error;
  }
  expect(refusal).toBeInstanceOf(SluiceError);
  expect([400, 422]).toContain(refusal.status);
  expect(refusal.message.length).toBeLessThan(2000);
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 ** 20);
}

describe('the binary decoder', () => {
  test("gives each tensor's bytes as a view of the body", () => {
    holds(inputs, (inputs) => {
      const request = binaryRequest({ inputs });
      const { feeds } = decode(request);
      for (const { name, datatype, shape, bytes } of inputs) {
        expect(feeds[name]).toEqual({ type: typeByDatatype[datatype], shape, bytes });
        expect(feeds[name].bytes.buffer).toBe(request.body.buffer);
      }
    });
  });

  test('refuses a body cut short or run on', () => {
    holds(inputs, fc.nat(), (inputs, cut) => {
      const { body, headerLength } = binaryRequest({ inputs });
      expectRefusal(() => decode({ body: body.subarray(0, cut % body.length), headerLength }));
      expectRefusal(() => decode({ body: Buffer.concat([body, Buffer.of(0)]), headerLength }));
    });
  });

  test('refuses a size that lies', () => {
    const size = fc.oneof(fc.integer({ min: -9, max: 99 }), fc.maxSafeInteger(), fc.double(), fc.string());
    holds(inputs, size, ([first, ...rest], size) => {
      fc.pre(size !== first.bytes.length && !Object.is(size, -0));
      const liar = { ...first, parameters: { binary_data_size: size } };
      expectRefusal(() => decode(binaryRequest({ inputs: [liar, ...rest] })));
    });
  });

  test('refuses a header length that lies', () => {
    holds(inputs, fc.oneof(fc.integer({ min: -9, max: 999 }), fc.bigInt(), fc.string()), (inputs, length) => {
      const { body, headerLength } = binaryRequest({ inputs });
      fc.pre(Number(length) !== Number(headerLength));
      expectRefusal(() => decode({ body, headerLength: String(length) }));
    });
  });

  test("refuses a string's length that lies", () => {
    holds(fc.string(), fc.nat(2 ** 32 - 1), (text, length) => {
      const bytes = lengthPrefixed(text);
      fc.pre(length !== bytes.length - 4);
      bytes.writeUInt32LE(length);
      expectRefusal(() =>
        decode(binaryRequest({ inputs: [{ name: 'x', datatype: 'BYTES', shape: [1], bytes }] })),
      );
    });
  });
});

describe('the JSON decoder', () => {
  const jsonInputs = inputs.map((inputs) => asJson(decode(binaryRequest({ inputs })).feeds));

  test('reads back exactly what a reply spells', () => {
    holds(jsonInputs, (inputs) => {
      expect(asJson(decodeJson({ inputs }).feeds)).toEqual(inputs);
    });
  });

  test('refuses a body cut short, and data of another length than its shape', () => {
    holds(jsonInputs, fc.nat(), ([first], cut) => {
      const body = Buffer.from(stringifyJson({ inputs: [first] }));
      expectRefusal(() => decode({ body: body.subarray(0, cut % body.length) }));
      const data = first.data.length > 0 ? first.data.slice(1) : [0];
      expectRefusal(() => decodeJson({ inputs: [{ ...first, data }] }));
    });
  });

  test('refuses deep nesting', () => {
    holds(fc.integer({ min: 2, max: 100_000 }), (depth) => {
      const data = `${'['.repeat(depth)}1${']'.repeat(depth)}`;
      const body = Buffer.from(`{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"data":${data}}]}`);
      expectRefusal(() => decode({ body }));
    });
  });

  test('refuses long lists of broken tensors and dimensions', () => {
    const many = new Array(200_000).fill({});
    expectRefusal(() => decodeJson({ inputs: many }));
    expectRefusal(() => decodeJson({ inputs: [{ name: 'x', datatype: 'FP32', shape: many, data: [] }] }));
  });

  test('meets any JSON with tensors or a refusal', () => {
    const field = fc.constantFrom('name', 'datatype', 'shape', 'data', 'parameters');
    holds(jsonInputs, field, fc.jsonValue(), ([first], field, value) => {
      try {
        decodeJson({ inputs: [{ ...first, [field]: value }] });
      } catch (error) {
        expect(error).toBeInstanceOf(SluiceError);
      }
    });
  });
});

test('both decoders refuse a huge shape, even of no elements', () => {
  const huge = fc.integer({ min: 2 ** 21, max: Number.MAX_SAFE_INTEGER });
  const shape = fc.tuple(huge, fc.array(fc.oneof(huge, fc.nat(2)), { maxLength: 99, size: 'max' }));
  holds(inputs, shape, ([first], [dim, dims]) => {
    const shape = [dim, ...dims];
    expectRefusal(() => decode(binaryRequest({ inputs: [{ ...first, shape }] })));
    expectRefusal(() => decodeJson({ inputs: [{ name: 'x', datatype: first.datatype, shape, data: [] }] }));
  });
});

test('base64 agrees with Node, on a view and across its steps', () => {
  const bytes = Buffer.from(Array.from({ length: 40_000 }, (_, at) => at * at));
  holds(fc.nat(40_000), fc.nat(40_000), (start, end) => {
    const view = bytes.subarray(start, end);
    expect(toBase64(view)).toBe(view.toString('base64'));
  });
});
