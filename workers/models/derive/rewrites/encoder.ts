// Spares a text encoder the work on tokens that nothing reads. Its answers stay the same.
import { concatBytes } from '../../../../src/core/bytes.ts';
import { mapTensors, type Tensors } from '../../../../src/core/tensor/tensor.ts';
import type { GraphEditor } from '../onnx/editor.ts';
import { findProducts } from '../onnx/products.ts';
import { opOf } from '../onnx/protos.ts';
import { watchShapes } from '../onnx/watch.ts';
import { computeFirstTokenOnly } from './first-token.ts';
import { skipPadding } from './skip-padding.ts';

const MASK = 'attention_mask';

const twice = (feeds: Tensors) =>
  mapTensors(feeds, ({ type, shape, bytes }) => ({
    type,
    shape: shape.with(0, 2),
    bytes: concatBytes([bytes, bytes]),
  }));

/** `pieces` are the feeds of single texts, the first two of unlike lengths. `scratch` is a path to write a graph to. */
export async function skipUnreadTokens(
  graph: GraphEditor,
  pieces: Tensors[],
  scratch: string,
): Promise<void> {
  const productInputs = findProducts(graph).map(({ node }) => node.input[0] ?? '');
  const transposed = graph
    .nodes()
    .flatMap((node) => (opOf(node) === 'Transpose' ? [...node.input, ...node.output] : []));
  // Two lengths in batches of two, so that no other dimension is taken for the batch or the tokens.
  const batches = pieces.slice(0, 2).map(twice);
  const seen = await watchShapes(graph.file, scratch, [...productInputs, ...transposed], batches);

  function tokenShape(name: string): number[] | undefined {
    const rest = seen[0]?.get(name)?.slice(2) ?? [];
    const fits = batches.every(
      (feeds, at) => String(seen[at]?.get(name)) === String([feeds[MASK]?.shape, ...rest]),
    );
    return fits ? rest : undefined;
  }
  const seeds = new Set(productInputs.filter((name) => tokenShape(name)?.length === 1));
  if (seeds.size === 0) return;
  computeFirstTokenOnly(graph, seeds);
  skipPadding(graph, { mask: MASK, seeds, tokenShape });
  graph.finish();
}
