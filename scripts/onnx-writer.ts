// Writes small ONNX graphs, so that the quick start and the tests need neither Python nor a download.

const elementTypes = {
  float32: 1,
  uint8: 2,
  int8: 3,
  uint16: 4,
  int16: 5,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  uint32: 12,
  uint64: 13,
  bfloat16: 16,
};
export type ElementType = keyof typeof elementTypes;
export const elementTypeCode = (type: ElementType): number => elementTypes[type];

/** A string in `shape` names a variable dimension. */
export type Port = [name: string, type: ElementType, shape: (number | string)[]];
export type Node = [
  op: string,
  inputs: string[],
  outputs: string[],
  attributes?: Record<string, number | number[]>,
];
export interface Weight {
  name: string;
  shape: number[];
  data: Float32Array | BigInt64Array;
  /** Names a file beside the graph that holds `data`; the caller writes it. */
  externalFile?: string;
}
export interface Graph {
  inputs: Port[];
  outputs: Port[];
  nodes: Node[];
  weights?: Weight[];
}

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const int = (field: number, value: number) => Buffer.concat([varint(field << 3), varint(value)]);

function message(field: number, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([varint((field << 3) | 2), varint(body.length), body]);
}

function port(field: number, [name, type, shape]: Port): Buffer {
  const dims = shape.map((dim) => message(1, typeof dim === 'number' ? int(1, dim) : message(2, dim)));
  return message(
    field,
    message(1, name),
    message(2, message(1, int(1, elementTypes[type]), message(2, ...dims))),
  );
}

function node([op, inputs, outputs, attributes = {}]: Node): Buffer {
  return message(
    1,
    ...inputs.map((name) => message(1, name)),
    ...outputs.map((name) => message(2, name)),
    message(4, op),
    ...Object.entries(attributes).map(([name, value]) =>
      Array.isArray(value)
        ? message(5, message(1, name), ...value.map((item) => int(8, item)), int(20, 7))
        : message(5, message(1, name), int(3, value), int(20, 2)),
    ),
  );
}

function weight({ name, shape, data, externalFile }: Weight): Buffer {
  const contents = externalFile
    ? [message(13, message(1, 'location'), message(2, externalFile)), int(14, 1)]
    : [message(9, Buffer.from(data.buffer, data.byteOffset, data.byteLength))];
  const type = data instanceof Float32Array ? elementTypes.float32 : elementTypes.int64;
  return message(5, ...shape.map((dim) => int(1, dim)), int(2, type), message(8, name), ...contents);
}

export function writeOnnx({ inputs, outputs, nodes, weights = [] }: Graph): Buffer {
  const graph = message(
    7,
    ...nodes.map(node),
    message(2, 'graph'),
    ...weights.map(weight),
    ...inputs.map((input) => port(11, input)),
    ...outputs.map((output) => port(12, output)),
  );
  return Buffer.concat([int(1, 8), graph, message(8, int(2, 17))]);
}

/** A 16-32-4 perceptron with fixed weights: `x` is [batch, 16] and `y` is [batch, 4]. */
export function tinyPerceptron(): Buffer {
  const matrix = (name: string, rows: number, columns: number): Weight => ({
    name,
    shape: [rows, columns],
    data: Float32Array.from({ length: rows * columns }, (_, index) => Math.sin(index * index + rows) / 2),
  });
  return writeOnnx({
    inputs: [['x', 'float32', ['batch', 16]]],
    outputs: [['y', 'float32', ['batch', 4]]],
    weights: [matrix('w1', 16, 32), matrix('w2', 32, 4)],
    nodes: [
      ['MatMul', ['x', 'w1'], ['hidden']],
      ['Relu', ['hidden'], ['active']],
      ['MatMul', ['active', 'w2'], ['y']],
    ],
  });
}
