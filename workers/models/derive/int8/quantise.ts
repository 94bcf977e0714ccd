// Replaces a graph's float32 matrix products with int8 ones.
import { elementCount, type Tensors, valuesOf } from '../../../../src/core/tensor/tensor.ts';
import type { GraphEditor } from '../onnx/editor.ts';
import { findProducts, type Product } from '../onnx/products.ts';
import { intAttribute, opOf } from '../onnx/protos.ts';
import { approximateGelu } from '../rewrites/fast-gelu.ts';
import { calibrate } from './calibration.ts';
import { addWeights, type QuantisedWeights, quantiseInput, replaceProduct } from './nodes.ts';
import { type Matrix, scaledRows, transposed } from './weights.ts';

/** Below this, rounding the input takes longer than the product, as in a classifier's last layer. */
export const SIDE_MIN = 32;
/** Above this, a sum of 255 × 127 could pass 32 bits. */
const DEPTH_MAX = 65_536;

export interface Knowledge {
  /** The products' inputs by name, in each calibration run. */
  samples: Tensors[];
  /** False where the model's inputs are all integers. */
  mayHoldNaN: boolean;
}

export const productsToQuantise = (graph: GraphEditor): Product[] =>
  findProducts(graph).filter(({ depth, width }) => Math.min(depth, width) >= SIDE_MIN && depth <= DEPTH_MAX);

/** With those in its subgraphs. */
export const countProducts = (graph: GraphEditor): number =>
  graph.subgraphs().reduce((count, inner) => count + countProducts(inner), productsToQuantise(graph).length);

/** As [depth, width]. Undefined if int8 cannot hold it. */
function readWeights(graph: GraphEditor, { weights, isTransposed }: Product): Matrix | undefined {
  const tensor = graph.file.values(weights);
  const [rows = 0, columns = 0] = tensor?.shape ?? [];
  const values = tensor && valuesOf('float32', tensor);
  if (!values?.every(Number.isFinite)) return undefined;
  return isTransposed ? transposed({ rows, columns, values }) : { rows, columns, values };
}

/** Products of one input share its rounding, as do attention's query, key and value. */
function groupByInput(graph: GraphEditor): Map<string, Product[]> {
  const groups = new Map<string, Product[]>();
  for (const product of productsToQuantise(graph)) {
    const [given = ''] = product.node.input;
    const name = intAttribute(product.node, 'transA', 0) ? graph.add('Transpose', [given]) : given;
    groups.set(name, [...(groups.get(name) ?? []), product]);
  }
  return groups;
}

/** Finishes `graph`, and returns how many products it replaced. */
export function quantiseGraph(graph: GraphEditor, { samples, mayHoldNaN }: Knowledge): number {
  let count = 0;
  for (const inner of graph.subgraphs()) count += quantiseGraph(inner, { samples: [], mayHoldNaN });
  // Layers that share their weights go on sharing them, unless they are rescaled.
  const stored = new Map<Product['weights'], Map<boolean, QuantisedWeights>>();

  for (const [name, group] of groupByInput(graph)) {
    const products = group.flatMap((product) => {
      const matrix = readWeights(graph, product);
      return matrix ? [{ ...product, matrix }] : [];
    });
    const depth = products[0]?.depth;
    if (!depth) continue;
    const seen = samples.flatMap((run) => run[name] ?? []);
    const rounding = calibrate(
      seen.map((tensor) => ({
        rows: elementCount(tensor.shape) / depth,
        columns: depth,
        values: valuesOf('float32', tensor),
      })),
      products.map(({ matrix }) => matrix),
    );
    const isMatrix = seen[0]?.shape.length === 2 || products.some(({ node }) => opOf(node) === 'Gemm');
    approximateGelu(graph, name);
    const input = quantiseInput(graph, { name, depth, isMatrix, mayHoldNaN }, rounding);

    for (const { matrix, ...product } of products) {
      const { channelScales } = rounding;
      const shared = stored.get(product.weights) ?? new Map<boolean, QuantisedWeights>();
      const weights = channelScales
        ? addWeights(graph, scaledRows(matrix, channelScales))
        : (shared.get(product.isTransposed) ?? addWeights(graph, matrix));
      if (!channelScales) stored.set(product.weights, shared.set(product.isTransposed, weights));
      replaceProduct(graph, product, input, weights);
      count++;
    }
  }
  // For Expand. Version 8 changed nothing that a graph of version 7 relies on.
  graph.file.requireOpset('', 8);
  graph.finish();
  return count;
}
