// The readers that we wrote ourselves, on damaged input: each gives a sound result or its own clear error.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeOnnx } from '../scripts/onnx-writer.ts';
import { SetupError, SluiceError } from '../src/core/errors.ts';
import { parseJson, stringifyJson } from '../src/core/json.ts';
import { decodeFrame, encodeFrame } from '../src/core/tensor/frame.ts';
import { arrayTypes, elementCount, stringTensor, tensorOf } from '../src/core/tensor/tensor.ts';
import { withMappedWeights } from '../workers/engine/mapped-weights.ts';
import { GraphEditor } from '../workers/models/derive/onnx/editor.ts';
import { OnnxFile } from '../workers/models/derive/onnx/file.ts';
import { hasSpecialPorts } from '../workers/models/derive/ports/scan.ts';
import { externalDataOf } from '../workers/models/external-data.ts';
import { listTensors, readFloats } from '../workers/models/safetensors.ts';
import { safetensors, withHeader } from './encoders/support.ts';
import { folderWith } from './support/processes.ts';

const runs = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 400) };
const check = (inputs, holds) =>
  fc.assert(
    fc.property(inputs, (input) => void holds(input)),
    runs,
  );

/** `sound` with a few runs of bytes replaced, put in or left out, and perhaps cut off. */
function damaged(sound, pieces = fc.uint8Array({ maxLength: 6 })) {
  const place = fc.noBias(fc.nat(sound.length));
  const edits = fc.array(fc.tuple(place, fc.option(fc.nat(4), { freq: 2 }), pieces), {
    minLength: 1,
    maxLength: 3,
  });
  return fc
    .tuple(edits, fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, place))
    .map(([all, end]) =>
      all
        .reduce(
          (bytes, [at, removed, piece]) =>
            Buffer.concat([
              bytes.subarray(0, at),
              Buffer.from(piece),
              bytes.subarray(at + (removed ?? piece.length)),
            ]),
          Buffer.from(sound),
        )
        .subarray(0, end),
    );
}

/** What `read` gives, or undefined if it throws a `Refusal`. */
function unlessRefused(Refusal, read) {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

function fileOf(bytes, folder) {
  writeFileSync(join(folder, 'model'), bytes);
  return join(folder, 'model');
}

const weights = safetensors([
  { name: 'a', shape: [2, 3], values: Float32Array.of(1, 2, 3, 4, 5, 6) },
  { name: 'b', shape: [], values: Float32Array.of(7) },
]);

test('safetensors: whatever is read fills its shape from within the file', () => {
  const folder = folderWith();
  const size = fc.oneof(fc.nat(4), fc.constantFrom(8, 16, -1, 0.5, 2 ** 31, 2 ** 53 - 1, 1e300));
  const listing = fc.record({
    dtype: fc.constantFrom('F32', 'F16', 'BF16', 'F64', 'I64', 'constructor'),
    shape: fc.array(size, { maxLength: 3 }),
    data_offsets: fc.oneof(fc.constant([0, 16]), fc.tuple(size, size)),
  });
  const header = fc.oneof(
    fc.jsonValue(),
    listing.map((a) => ({ a })),
    fc.record({ a: listing, b: listing }),
  );
  check(
    fc.oneof(
      damaged(weights),
      header.map((each) => withHeader(each, Buffer.alloc(16))),
    ),
    (bytes) => {
      for (const tensor of unlessRefused(SetupError, () => listTensors(fileOf(bytes, folder))) ?? []) {
        const values = unlessRefused(SetupError, () => readFloats(tensor));
        if (values) expect(values.length).toBe(elementCount(tensor.shape));
        if (values) expect(tensor.offset + 2 * values.length).toBeLessThanOrEqual(bytes.length);
      }
    },
  );
});

test('safetensors: a file cut off anywhere, run on, or left as a pointer says so', () => {
  const folder = folderWith();
  for (const bytes of [
    ...Array.from(weights, (_, end) => weights.subarray(0, end)),
    Buffer.concat([weights, weights]),
  ]) {
    expect(() => listTensors(fileOf(bytes, folder))).toThrow(/cut off or corrupt.*download it again/);
  }
  expect(() => listTensors(fileOf('version https://git-lfs.github.com/spec/v1\n', folder))).toThrow(
    'git lfs pull',
  );
});

const graphWith = (length) =>
  writeOnnx({
    inputs: [['x', 'float32', ['batch', 2]]],
    outputs: [['y', 'float32', ['batch', 2]]],
    nodes: [
      ['Add', ['x', 'outside'], ['sum']],
      ['Mul', ['sum', 'inside'], ['y']],
    ],
    weights: [
      { name: 'outside', shape: [2], data: new Float32Array(2), externalFile: 'w' },
      { name: 'inside', shape: [length], data: new Float32Array(length) },
    ],
  });

test('ONNX: scanning never throws, and reading throws only what a user can act on', () => {
  const folder = folderWith({ w: Buffer.alloc(8) });
  check(damaged(graphWith(2)), (bytes) => {
    const path = fileOf(bytes, folder);
    const locations = externalDataOf(path);
    hasSpecialPorts(path);
    const file = unlessRefused(SetupError, () => OnnxFile.read(path));
    // A model whose weights are missing is refused before it gets this far.
    if (!file || locations.some((location) => location !== 'w')) return;
    new GraphEditor(file).nodes();
    for (const tensor of file.graph.initializer) unlessRefused(SetupError, () => file.values(tensor));
  });
});

test('ONNX: mapping the weights of a damaged graph never changes their values', () => {
  const folder = folderWith({ w: Buffer.alloc(8) });
  const graph = graphWith(2 ** 16);
  // The weights' own bytes are all one to the reader.
  const opening = graph.indexOf('inside', graph.indexOf('inside') + 1) + 12;
  const valuesIn = (path) => {
    const file = OnnxFile.read(path);
    return Buffer.concat(file.graph.initializer.flatMap((tensor) => file.values(tensor)?.bytes ?? []));
  };
  let compared = 0;
  check(damaged(graph.subarray(0, opening)), (start) => {
    const path = fileOf(Buffer.concat([start, graph.subarray(opening)]), folder);
    // If mapping fails, or what it made does not load, the engine loads the file plainly.
    const mapped = unlessRefused(Error, () => withMappedWeights(path));
    const expected = mapped && unlessRefused(Error, () => valuesIn(path));
    if (!expected) return;
    writeFileSync(`${path}.mapped`, mapped);
    const values = unlessRefused(SetupError, () => valuesIn(`${path}.mapped`));
    if (values) compared++;
    expect(values?.equals(expected)).not.toBe(false);
  });
  expect(compared).toBeGreaterThan(0);
});

test('frames: a damaged one is refused, or its tensors still fill their shapes', () => {
  const frame = encodeFrame({
    a: tensorOf('int16', [1, 3], Int16Array.of(1, 2, 3)),
    b: stringTensor([1], ['né']),
  });
  const digits = fc.stringMatching(/^[0-9-]$/);
  check(fc.oneof(damaged(frame), damaged(frame, digits)), (bytes) => {
    const { a } = unlessRefused(SluiceError, () => decodeFrame(bytes))?.tensors ?? {};
    if (a) expect(a.bytes.length).toBe(arrayTypes[a.type].BYTES_PER_ELEMENT * elementCount(a.shape));
  });
  for (const end of frame.keys())
    expect(() => decodeFrame(frame.subarray(0, end))).toThrow(/cut off or corrupt/);
});

test('JSON: it takes what JSON.parse takes, to the same doubles, and writes it back exactly', () => {
  const sound = Buffer.from(
    '{"a\\"9007199254740993":[-9223372036854775807,1.12345678901234567,1e-1234567890123456,{"b":18446744073709551615}],"\\\\":0}',
  );
  const pieces = fc.constantFrom(
    ...'"\\-+.eE0[]{},: ',
    '9007199254740993',
    '"__proto__":',
    '\\u0022',
    'null',
  );
  const asDoubles = (value) =>
    JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? Number(each) : each));
  check(damaged(sound, pieces), (bytes) => {
    const expected = unlessRefused(SyntaxError, () => JSON.parse(bytes.toString()));
    const value = unlessRefused(SluiceError, () => parseJson(bytes));
    expect(asDoubles(value)).toBe(asDoubles(expected));
    const text = value === undefined ? 'null' : stringifyJson(value);
    expect(stringifyJson(parseJson(text))).toBe(text);
  });
});
