// Writes small ONNX graphs, so that the quick start and the tests need neither Python nor a download.
import { create, toBinary } from '@bufbuild/protobuf';
import { GraphProtoSchema, ModelProtoSchema, TensorProto_DataLocation, TensorProtoSchema } from 'onnx-buf';
import { tensorOf } from '../src/core/tensor/tensor.ts';
import {
  type Attributes,
  elementTypes,
  nodeProto,
  tensorProto,
  valueInfo,
} from '../workers/models/derive/onnx/protos.ts';

export type ElementType = keyof typeof elementTypes;
export const elementTypeCode = (type: ElementType): number => elementTypes[type];

/** A string in `shape` names a variable dimension. */
export type Port = [name: string, type: ElementType, shape: (number | string)[]];
export type Node = [op: string, inputs: string[], outputs: string[], attributes?: Attributes];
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

export function weightProto({ name, shape, data, externalFile }: Weight) {
  const inline = tensorProto(name, tensorOf(data instanceof Float32Array ? 'float32' : 'int64', shape, data));
  if (!externalFile) return inline;
  return create(TensorProtoSchema, {
    name,
    dims: inline.dims,
    dataType: inline.dataType,
    externalData: [{ key: 'location', value: externalFile }],
    dataLocation: TensorProto_DataLocation.EXTERNAL,
  });
}

export const graphProto = ({ inputs, outputs, nodes, weights = [] }: Graph) =>
  create(GraphProtoSchema, {
    name: 'graph',
    node: nodes.map((node) => nodeProto(...node)),
    initializer: weights.map(weightProto),
    input: inputs.map((port) => valueInfo(...port)),
    output: outputs.map((port) => valueInfo(...port)),
  });

export function writeOnnx(graph: Graph, opset = 17): Buffer {
  const model = { irVersion: 8n, graph: graphProto(graph), opsetImport: [{ version: BigInt(opset) }] };
  return Buffer.from(toBinary(ModelProtoSchema, create(ModelProtoSchema, model)));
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
