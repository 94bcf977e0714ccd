// A classifier reads only the first token of its last layer, so that layer need not finish the others.
import type { GraphEditor } from '../onnx/editor.ts';
import { intAttribute, opOf } from '../onnx/protos.ts';
import { findTokenWise, onChosenTokens } from './token-wise.ts';

/** Exact. `seeds` are as for `findTokenWise`. */
export function computeFirstTokenOnly(graph: GraphEditor, seeds: ReadonlySet<string>): void {
  const tokenWise = findTokenWise(graph, seeds);
  const nodes = graph.nodes();
  const readers = (name: string) => nodes.filter(({ input }) => input.includes(name));
  for (const node of nodes) {
    const [source = '', index = ''] = node.input;
    const takesOneToken =
      opOf(node) === 'Gather' &&
      intAttribute(node, 'axis', 0) === 1 &&
      graph.constant(index)?.dims.length === 0;
    if (!takesOneToken || !tokenWise.has(source)) continue;
    if (readers(source).length > 1 || graph.outputs().includes(source)) continue;

    // A value that is needed for every token anyway, such as the layer's input, is not computed twice.
    const onlyForThis = new Set([node]);
    for (const [name, entry] of [...tokenWise].reverse()) {
      const isShared =
        graph.outputs().includes(name) || readers(name).some((reader) => !onlyForThis.has(reader));
      if (!isShared) onlyForThis.add(entry.node);
    }
    const lastLayer = new Map([...tokenWise].filter(([, entry]) => onlyForThis.has(entry.node)));
    const rowsOf = onChosenTokens(graph, lastLayer, (name) =>
      graph.add('Gather', [name, index], { axis: 1 }),
    );
    graph.define(node.output[0] ?? '', 'Identity', [rowsOf(source)]);
  }
}
