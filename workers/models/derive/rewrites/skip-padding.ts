// Runs the token-wise parts of an encoder on a list of the real tokens, and pads again only for attention.
// A padded position then holds a copy of a real token, which a model that obeys its mask never reads.
import type { NodeProto } from 'onnx-buf';
import type { GraphEditor } from '../onnx/editor.ts';
import { findAttribute, opOf } from '../onnx/protos.ts';
import { TokenIndex } from './token-index.ts';
import { findTokenWise, onChosenTokens } from './token-wise.ts';

/** For CumSum. */
const OPSET_MIN = 11;
/** Between [batch, tokens, heads, size] and [batch, heads, tokens, size], either way. */
const HEADS_FIRST = '0,2,1,3';
/** To [batch, heads, size, tokens], as for attention's keys. */
const TOKENS_LAST = '0,2,3,1';

export interface Encoder {
  /** The input of [batch, tokens] that is 1 at real tokens and 0 at padding. */
  mask: string;
  /** As for `findTokenWise`. */
  seeds: ReadonlySet<string>;
  /** The dimensions after the first two, of a Transpose's input or output that is [batch, tokens, …]. */
  tokenShape(name: string): number[] | undefined;
}

const orderOf = (node: NodeProto | undefined) =>
  node && opOf(node) === 'Transpose' ? String(findAttribute(node, 'perm')?.ints) : undefined;

/** Exact at the real tokens. */
export function skipPadding(graph: GraphEditor, { mask, seeds, tokenShape }: Encoder): void {
  if (graph.file.opset < OPSET_MIN) return;
  const nodes = graph.nodes();
  const tokenWise = findTokenWise(graph, seeds);
  const index = new TokenIndex(graph, mask);
  const headsOf = (name = '') => {
    const [count, size, more] = tokenShape(name) ?? [];
    return count && size && !more ? { count, size } : undefined;
  };

  // Attention moves its heads with a Transpose. Adding or removing the padding does that in the same copy.
  const rowsOf = onChosenTokens(graph, tokenWise, (name) => {
    const transpose = graph.producer(graph.producer(name, 'Reshape')?.input[0]);
    const heads = orderOf(transpose) === HEADS_FIRST ? headsOf(transpose?.output[0]) : undefined;
    return heads ? index.unpadHeads(transpose?.input[0] ?? '', heads) : index.unpad(name);
  });
  for (const node of nodes) {
    const [input = '', output = ''] = [node.input[0], node.output[0]];
    const source = graph.producer(input, 'Reshape')?.input[0] ?? '';
    const heads = tokenWise.has(source) ? headsOf(input) : undefined;
    if (heads && orderOf(node) === HEADS_FIRST) {
      graph.define(output, 'Identity', [index.padHeads(rowsOf(source), heads)]);
    } else if (heads && orderOf(node) === TOKENS_LAST) {
      // The runtime folds this one into the product that follows.
      graph.define(output, 'Transpose', [index.padHeads(rowsOf(source), heads)], { perm: [0, 1, 3, 2] });
    } else if (opOf(node) === 'Shape' && node.attribute.length === 0 && tokenWise.has(input)) {
      // Otherwise the value would be padded only to be measured.
      graph.define(output, 'Identity', [index.paddedShape(rowsOf(input))]);
    }
  }
  for (const name of tokenWise.keys()) graph.define(name, 'Identity', [index.pad(rowsOf(name))]);
}
