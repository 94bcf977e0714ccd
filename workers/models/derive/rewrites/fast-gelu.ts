// GELU through tanh takes half the time of GELU through erf. They differ by under 0.0005, which is
// far below one step of int8, so this is for values that are about to be quantised.
import type { GraphEditor } from '../onnx/editor.ts';
import { opOf } from '../onnx/protos.ts';

/** The factors of a tree of Mul nodes. */
function factorsOf(graph: GraphEditor, name: string, depth: number): string[] {
  const inputs = depth > 0 ? graph.producer(name, 'Mul')?.input : undefined;
  return inputs?.flatMap((input) => factorsOf(graph, input, depth - 1)) ?? [name];
}

/** The x of a value that is 0.5 · x · (1 + erf(x / √2)), with the factors in any order. */
function geluInput(graph: GraphEditor, name: string): string | undefined {
  const node = graph.producer(name);
  if (node && ['Gelu', 'com.microsoft.Gelu'].includes(opOf(node))) return node.input[0];

  const isNear = (input: string, value: number) => Math.abs((graph.scalar(input) ?? 0) - value) < 1e-4;
  const beside = (inputs: string[] = [], value: number) =>
    inputs.some((input) => isNear(input, value)) ? inputs.filter((input) => !isNear(input, value)) : [];

  const factors = beside(factorsOf(graph, name, 2), 0.5);
  for (const [x, sum] of factors.length === 2 ? [factors, factors.toReversed()] : []) {
    const [erf] = beside(graph.producer(sum, 'Add')?.input, 1);
    const scaled = graph.producer(erf, 'Erf')?.input[0];
    const [dividend, divisor = ''] = graph.producer(scaled, 'Div')?.input ?? [];
    const [multiplied] = beside(graph.producer(scaled, 'Mul')?.input, Math.SQRT1_2);
    if (multiplied === x || (dividend === x && isNear(divisor, Math.SQRT2))) return x;
  }
  return undefined;
}

/** Changes the value `name`, if it is a GELU. */
export function approximateGelu(graph: GraphEditor, name: string): void {
  const input = geluInput(graph, name);
  if (input) graph.define(name, 'com.microsoft.FastGelu', [input]);
}
