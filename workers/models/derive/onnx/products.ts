// Finds the matrix products of a graph whose right side is a constant float32 matrix.
import type { NodeProto, TensorProto } from 'onnx-buf';
import type { GraphEditor } from './editor.ts';
import { elementTypes, findAttribute, intAttribute, opOf } from './protos.ts';

export interface Product {
  /** A MatMul or a Gemm. */
  node: NodeProto;
  weights: TensorProto;
  /** Set when `weights` is stored as [width, depth]. */
  isTransposed: boolean;
  /** The length of an input row. */
  depth: number;
  /** The length of an output row. */
  width: number;
}

export function asProduct(graph: GraphEditor, node: NodeProto): Product | undefined {
  if (!['MatMul', 'Gemm'].includes(opOf(node))) return undefined;
  const transpose = graph.producer(node.input[1], 'Transpose');
  const weights = graph.constant(transpose ? transpose.input[0] : node.input[1]);
  if (weights?.dims.length !== 2 || weights.dataType !== elementTypes.float32) return undefined;
  const swaps = transpose !== undefined && findAttribute(transpose, 'perm')?.ints[0] !== 0n;
  const isTransposed = swaps !== (intAttribute(node, 'transB', 0) !== 0);
  const [depth = 0, width = 0] = (isTransposed ? weights.dims.toReversed() : weights.dims).map(Number);
  return { node, weights, isTransposed, depth, width };
}

export const findProducts = (graph: GraphEditor): Product[] =>
  graph.nodes().flatMap((node) => asProduct(graph, node) ?? []);
