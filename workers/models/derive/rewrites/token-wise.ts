// Finds the parts of a text encoder that treat each token alone, and so can be run on only some tokens.
import type { NodeProto } from 'onnx-buf';
import type { GraphEditor } from '../onnx/editor.ts';
import { asProduct } from '../onnx/products.ts';
import { findAttribute, intAttribute, opOf } from '../onnx/protos.ts';

const ELEMENT_WISE = new Set([
  ...['Add', 'Sub', 'Mul', 'Div', 'Pow', 'Neg', 'Sqrt', 'Reciprocal', 'Identity', 'Cast'],
  ...['Erf', 'Tanh', 'Sigmoid', 'Relu', 'Gelu'],
  ...['Gelu', 'BiasGelu', 'FastGelu'].map((op) => `com.microsoft.${op}`),
]);

/** Whether a node keeps rows apart, whatever the rank of its input. */
function keepsRowsApart(graph: GraphEditor, node: NodeProto): boolean {
  const op = opOf(node);
  if (node.output.length !== 1) return false;
  if (op === 'LayerNormalization') return intAttribute(node, 'axis', -1) === -1;
  if (op !== 'ReduceMean') return ELEMENT_WISE.has(op);
  const axes = findAttribute(node, 'axes')?.ints ?? graph.scalar(node.input[1]);
  return String(axes) === '-1' && intAttribute(node, 'keepdims', 1) === 1;
}

/** The nodes that treat each token alone, by the name of their output, with the inputs that hold tokens. */
export type TokenWise = Map<string, { node: NodeProto; tokenInputs: string[] }>;

/**
 * `seeds` are inputs of matrix products, known to be [batch, tokens, width]. Only what is computed from
 * them and from constants counts, so a step that applies the attention mask never does.
 */
export function findTokenWise(graph: GraphEditor, seeds: ReadonlySet<string>): TokenWise {
  const found: TokenWise = new Map();
  const holdsTokens = (name: string) => seeds.has(name) || found.has(name);
  const isVector = (name: string) => name === '' || (graph.constant(name)?.dims.length ?? 2) < 2;
  for (const node of graph.nodes()) {
    const tokenInputs = node.input.filter(holdsTokens);
    const isTokenWise =
      (opOf(node) === 'MatMul' && asProduct(graph, node)) ||
      (keepsRowsApart(graph, node) && node.input.every((name) => holdsTokens(name) || isVector(name)));
    if (isTokenWise && tokenInputs.length > 0) found.set(node.output[0] ?? '', { node, tokenInputs });
  }
  return found;
}

/**
 * Returns a function that gives a value at only some tokens, as [chosen, width]. It repeats the
 * token-wise nodes on those rows, back to the values that `choose` must take them from.
 */
export function onChosenTokens(graph: GraphEditor, tokenWise: TokenWise, choose: (name: string) => string) {
  const chosen = new Map<string, string>();
  function rowsOf(name: string): string {
    const rows = chosen.get(name) ?? choose(name);
    chosen.set(name, rows);
    return rows;
  }
  // In the graph's order, so each node finds its inputs done. Those that nothing reads are dropped later.
  for (const [name, { node, tokenInputs }] of tokenWise) {
    const inputs = node.input.map((input) => (tokenInputs.includes(input) ? rowsOf(input) : input));
    chosen.set(name, graph.copy(node, inputs));
  }
  return rowsOf;
}
