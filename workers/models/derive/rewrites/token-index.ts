// Nodes that move values between a padded batch and the list of its real tokens, [real, width].
import type { GraphEditor } from '../onnx/editor.ts';
import { elementTypes } from '../onnx/protos.ts';

export interface Heads {
  count: number;
  size: number;
}

export class TokenIndex {
  private readonly batchShape: string;
  /** [real]: where each real token is in the flattened batch. */
  private readonly positions: string;
  /** [batch, tokens]: which real token each position holds. */
  private readonly rows: string;
  private readonly byHeadCount = new Map<number, { positions: string; rows: string }>();

  constructor(
    private readonly graph: GraphEditor,
    mask: string,
  ) {
    const isReal = this.reshape(graph.add('Cast', [mask], { to: elementTypes.int64 }), [-1]);
    const counts = graph.add('CumSum', [isReal, graph.addInts([0], [])]);
    this.batchShape = graph.add('Shape', [mask]);
    this.positions = this.reshape(graph.add('NonZero', [isReal]), [-1]);
    this.rows = graph.add('Reshape', [graph.add('Sub', [counts, graph.addInts([1])]), this.batchShape]);
  }

  /** To [batch, tokens, width]. */
  pad(real: string): string {
    return this.graph.add('Gather', [real, this.rows]);
  }

  /** From [batch, tokens, width]. */
  unpad(padded: string): string {
    return this.graph.add('Gather', [this.graph.add('Flatten', [padded], { axis: 2 }), this.positions]);
  }

  /** To [batch, width]. */
  firstTokens(real: string): string {
    const { graph } = this;
    return graph.add('Gather', [real, graph.add('Gather', [this.rows, graph.addInts([0], [])], { axis: 1 })]);
  }

  /** To [batch, heads, tokens, size]. */
  padHeads(real: string, { count, size }: Heads): string {
    return this.graph.add('Gather', [this.reshape(real, [-1, size]), this.forHeads(count).rows]);
  }

  /** From [batch, heads, tokens, size]. */
  unpadHeads(padded: string, { count, size }: Heads): string {
    const real = this.graph.add('Gather', [this.reshape(padded, [-1, size]), this.forHeads(count).positions]);
    return this.reshape(real, [-1, count * size]);
  }

  /** The shape that `pad` would give. */
  paddedShape(real: string): string {
    const { graph } = this;
    const width = graph.add('Gather', [graph.add('Shape', [real]), graph.addInts([1])]);
    return graph.add('Concat', [this.batchShape, width], { axis: 0 });
  }

  private reshape(name: string, shape: number[]): string {
    return this.graph.add('Reshape', [name, this.graph.addInts(shape)]);
  }

  /** As `positions` and `rows`, for each head of each token: [real, heads] and [batch, heads, tokens]. */
  private forHeads(count: number): { positions: string; rows: string } {
    const known = this.byHeadCount.get(count);
    if (known) return known;
    const { graph } = this;
    const heads = Array.from({ length: count }, (_, head) => head);
    const times = (name: string, factor: string) => graph.add('Mul', [name, factor]);

    const firstRows = times(this.reshape(this.rows, [0, 1, -1]), graph.addInts([count]));
    const rows = graph.add('Add', [firstRows, graph.addInts(heads, [count, 1])]);

    // Token t of text b is at b × tokens + t, and its head h is (b × (heads - 1) + h) × tokens further on.
    const tokens = graph.add('Gather', [this.batchShape, graph.addInts([1])]);
    const column = this.reshape(this.positions, [-1, 1]);
    const earlier = times(graph.add('Div', [column, tokens]), graph.addInts([count - 1]));
    const positions = graph.add('Add', [
      column,
      times(graph.add('Add', [earlier, graph.addInts(heads)]), tokens),
    ]);

    this.byHeadCount.set(count, { positions, rows });
    return { positions, rows };
  }
}
