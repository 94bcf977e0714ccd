// The nodes that take the place of a float32 matrix product. Each row of the input has its own scale,
// so no answer depends on the rest of its batch, as it does with the runtime's DynamicQuantizeLinear.
import { tensorOf } from '../../../../src/core/tensor/tensor.ts';
import type { GraphEditor } from '../onnx/editor.ts';
import type { Product } from '../onnx/products.ts';
import { findAttribute } from '../onnx/protos.ts';
import type { Rounding } from './calibration.ts';
import { type Matrix, quantiseWeights } from './weights.ts';

export interface Input {
  name: string;
  /** The length of a row. */
  depth: number;
  /** Set when it is known to have two dimensions, which saves reshaping it. */
  isMatrix: boolean;
  mayHoldNaN: boolean;
}

/** The names of values. The input's rows are (levels - zeroPoint) × steps. */
export interface QuantisedInput {
  levels: string;
  steps: string;
  zeroPoint: string;
  /** Its dimensions but the last, unless it was a matrix. */
  outerShape?: string;
}

/** The names of constants. */
export interface QuantisedWeights {
  levels: string;
  scales: string;
}

const times = (graph: GraphEditor, name: string, factor: number) =>
  factor === 1 ? name : graph.add('Mul', [name, graph.addFloat(factor)]);

function reduceRows(
  graph: GraphEditor,
  op: 'ReduceMax' | 'ReduceMin' | 'ReduceMean',
  matrix: string,
): string {
  // Not axis -1, for which the runtime gives the wrong shape when there are no rows.
  return graph.file.opset >= 18
    ? graph.add(op, [matrix, graph.addInts([1])])
    : graph.add(op, [matrix], { axes: [1] });
}

function addOuterShape(graph: GraphEditor, name: string): string {
  const shape = graph.add('Shape', [name]);
  return graph.file.opset >= 10
    ? graph.add('Slice', [shape, graph.addInts([0]), graph.addInts([-1])])
    : graph.add('Slice', [shape], { starts: [0], ends: [-1] });
}

export function quantiseInput(graph: GraphEditor, input: Input, rounding: Rounding): QuantisedInput {
  const { name, depth, isMatrix } = input;
  let rows = isMatrix ? name : graph.add('Reshape', [name, graph.addInts([-1, depth])]);
  const inverses = rounding.channelScales?.map((scale) => 1 / scale);
  if (inverses) rows = graph.add('Mul', [rows, graph.addConstant(tensorOf('float32', [depth], inverses))]);

  // A row of zeros has a step of 0. Its levels are then arbitrary, and its product is still 0.
  let steps = graph.add('Max', [
    times(graph, reduceRows(graph, 'ReduceMax', rows), 1 / (255 - rounding.zeroPoint)),
    times(graph, reduceRows(graph, 'ReduceMin', rows), -1 / rounding.zeroPoint),
  ]);
  // ReduceMax passes over a NaN, and a missing value would be answered as if it were a number.
  if (input.mayHoldNaN)
    steps = graph.add('Add', [steps, times(graph, reduceRows(graph, 'ReduceMean', rows), 0)]);

  const zeroPoint = graph.addConstant(tensorOf('uint8', [], Uint8Array.of(rounding.zeroPoint)));
  const stepList = graph.add('Reshape', [steps, graph.addInts([-1])]);
  const zeroPoints = graph.add('Expand', [zeroPoint, graph.add('Shape', [stepList])]);
  // Unlike the standard operator, this one takes a scale for each row in every opset.
  const levels = graph.add('com.microsoft.QuantizeLinear', [rows, stepList, zeroPoints], { axis: 0 });
  return { levels, steps, zeroPoint, outerShape: isMatrix ? undefined : addOuterShape(graph, name) };
}

export function addWeights(graph: GraphEditor, matrix: Matrix): QuantisedWeights {
  const { levels, scales } = quantiseWeights(matrix);
  return {
    levels: graph.addConstant(tensorOf('int8', [matrix.rows, matrix.columns], levels)),
    scales: graph.addConstant(tensorOf('float32', [matrix.columns], scales)),
  };
}

export function replaceProduct(
  graph: GraphEditor,
  { node, width }: Product,
  input: QuantisedInput,
  weights: QuantisedWeights,
): void {
  const [alpha = 1, beta = 1] = ['alpha', 'beta'].map((name) => findAttribute(node, name)?.f);
  const inputs = [
    input.levels,
    weights.levels,
    times(graph, input.steps, alpha),
    weights.scales,
    input.zeroPoint,
  ];
  let product = graph.add('com.microsoft.MatMulIntegerToFloat', inputs);
  // That operator takes a bias too, but would add it before it applies the rows' steps.
  const [, , bias] = node.input;
  if (bias) product = graph.add('Add', [product, times(graph, bias, beta)]);
  if (input.outerShape) {
    const shape = graph.add('Concat', [input.outerShape, graph.addInts([width])], { axis: 0 });
    product = graph.add('Reshape', [product, shape], graph.file.opset >= 14 ? { allowzero: 1 } : {});
  }
  graph.define(node.output[0] ?? '', 'Identity', [product]);
}
