// ONNX's messages, to and from plain values.
import { create } from '@bufbuild/protobuf';
import {
  AttributeProto_AttributeType as AttributeType,
  type GraphProto,
  type NodeProto,
  NodeProtoSchema,
  TensorProto_DataType as ProtoType,
  type TensorProto,
  TensorProtoSchema,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from 'onnx-buf';
import type { Tensor } from '../../../../src/core/tensor/tensor.ts';

export const elementTypes = {
  float32: ProtoType.FLOAT,
  uint8: ProtoType.UINT8,
  int8: ProtoType.INT8,
  uint16: ProtoType.UINT16,
  int16: ProtoType.INT16,
  int32: ProtoType.INT32,
  int64: ProtoType.INT64,
  string: ProtoType.STRING,
  bool: ProtoType.BOOL,
  float16: ProtoType.FLOAT16,
  float64: ProtoType.DOUBLE,
  uint32: ProtoType.UINT32,
  uint64: ProtoType.UINT64,
  bfloat16: ProtoType.BFLOAT16,
};

/** A bare number is an integer. */
export type Attribute =
  number | number[] | { float: number } | { graph: GraphProto } | { tensor: TensorProto };
export type Attributes = Record<string, Attribute>;

function attributeProto(name: string, value: Attribute) {
  if (typeof value === 'number') return { name, type: AttributeType.INT, i: BigInt(value) };
  if (Array.isArray(value)) return { name, type: AttributeType.INTS, ints: value.map(BigInt) };
  if ('float' in value) return { name, type: AttributeType.FLOAT, f: value.float };
  if ('graph' in value) return { name, type: AttributeType.GRAPH, g: value.graph };
  return { name, type: AttributeType.TENSOR, t: value.tensor };
}

/** `op` has its domain in front unless it is standard, as in "com.microsoft.FastGelu". */
export function nodeProto(op: string, input: string[], output: string[], attributes: Attributes = {}) {
  const dot = op.lastIndexOf('.');
  return create(NodeProtoSchema, {
    input,
    output,
    opType: op.slice(dot + 1),
    ...(dot > 0 && { domain: op.slice(0, dot) }),
    attribute: Object.entries(attributes).map(([name, value]) => attributeProto(name, value)),
  });
}

/** For numbers only: ONNX stores strings in another field. */
export function tensorProto(name: string, { type, shape, bytes }: Tensor): TensorProto {
  const rawData = bytes as Uint8Array<ArrayBuffer>;
  return create(TensorProtoSchema, { name, dataType: elementTypes[type], dims: shape.map(BigInt), rawData });
}

/** An input or output. A dimension that is a name may have any size. */
export function valueInfo(
  name: string,
  type: keyof typeof elementTypes,
  shape: (number | string)[],
): ValueInfoProto {
  const dim = shape.map((size) => ({
    value:
      typeof size === 'string'
        ? { case: 'dimParam' as const, value: size }
        : { case: 'dimValue' as const, value: BigInt(size) },
  }));
  const value = { elemType: elementTypes[type], shape: { dim } };
  return create(ValueInfoProtoSchema, { name, type: { value: { case: 'tensorType', value } } });
}

export const isStandardDomain = (domain: string): boolean => domain === '' || domain === 'ai.onnx';

/** As `nodeProto` takes it. */
export const opOf = ({ domain, opType }: NodeProto): string =>
  isStandardDomain(domain) ? opType : `${domain}.${opType}`;

export const findAttribute = (node: NodeProto, name: string) =>
  node.attribute.find((attribute) => attribute.name === name);

export const intAttribute = (node: NodeProto, name: string, otherwise: number): number =>
  Number(findAttribute(node, name)?.i ?? otherwise);

export const subgraphsOf = (node: NodeProto): GraphProto[] =>
  node.attribute.flatMap(({ g, graphs }) => (g ? [g] : graphs));
