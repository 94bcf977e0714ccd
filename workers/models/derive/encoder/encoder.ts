// From token ids to the last layer's rows. All but attention runs on a list of tokens, with no padding.
import { elementTypes } from '../onnx/protos.ts';
import { TokenIndex } from '../rewrites/token-index.ts';
import type { Layers } from './layers.ts';

/** The least float32, as transformers adds to the scores of padding. */
const MASKED = -3.4028234e38;
/** MPNet tells distances apart up to here, exactly at first and then by half-octaves. */
const DISTANCE = { max: 128, exact: 8, buckets: 16 };

/** `distance` is from the query to the key. */
function bucketOf(distance: number): number {
  const { exact, buckets } = DISTANCE;
  const size = Math.abs(distance);
  const bucket = size < exact ? size : exact + Math.floor(2 * Math.log2(size / exact));
  return Math.min(bucket, buckets - 1) + (distance > 0 ? buckets : 0);
}

export class Encoder {
  readonly index: TokenIndex;
  /** [tokens]: 0, 1, 2… */
  private readonly places: string;

  /** With `keepsPadding`, padded positions get the values that transformers gives them. */
  constructor(
    private readonly layers: Layers,
    keepsPadding: boolean,
  ) {
    const { graph } = layers;
    const shape = graph.add('Shape', ['input_ids']);
    const [zero, one] = [graph.addInts([0], []), graph.addInts([1], [])];
    this.places = graph.add('Range', [zero, graph.add('Gather', [shape, one]), one]);
    this.index = new TokenIndex(graph, keepsPadding ? graph.add('Expand', [one, shape]) : 'attention_mask');
  }

  /** A row for each token or, with `firstOnly`, for the first of each text. */
  encode({ firstOnly = false } = {}): string {
    const { network } = this.layers;
    const bias = this.attentionBias();
    let rows = this.embed();
    for (let number = 0; number < network.layers; number++) {
      rows = this.layer(number, rows, bias, firstOnly && number === network.layers - 1);
    }
    return rows;
  }

  private embed(): string {
    const { layers } = this;
    const { graph, network } = layers;
    const { family, sizes } = network;
    const positions = family.hasOffsetPositions ? this.offsetPositions() : this.places;
    let sum = layers.lookUp('embeddings.word_embeddings', 'input_ids', sizes.vocabulary);
    if (family.tokenTypes !== 'none') {
      const types = family.tokenTypes === 'input' ? 'token_type_ids' : graph.addInts([0]);
      sum = graph.add('Add', [
        sum,
        layers.lookUp('embeddings.token_type_embeddings', types, sizes.tokenTypes),
      ]);
    }
    sum = graph.add('Add', [
      sum,
      layers.lookUp('embeddings.position_embeddings', positions, sizes.positions),
    ]);
    return layers.normalize('embeddings.LayerNorm', this.index.unpad(sum));
  }

  /** By the ids and not the mask, since a text may itself hold the padding token. */
  private offsetPositions(): string {
    const { graph, network } = this.layers;
    const padId = graph.addInts([network.padId], []);
    const isToken = graph.add('Not', [graph.add('Equal', ['input_ids', padId])]);
    const ones = graph.add('Cast', [isToken], { to: elementTypes.int64 });
    const counts = graph.add('CumSum', [ones, graph.addInts([1], [])]);
    return graph.add('Add', [graph.add('Mul', [counts, ones]), padId]);
  }

  /** What every layer adds to its scores, which are [batch, heads, queries, keys]. */
  private attentionBias(): string {
    const { graph, network } = this.layers;
    const isReal = graph.add('Cast', ['attention_mask'], { to: elementTypes.bool });
    const byKey = graph.add('Where', [isReal, graph.addFloat(0), graph.addFloat(MASKED)]);
    const mask = graph.add('Unsqueeze', [byKey, graph.addInts([1, 2])]);
    if (!network.family.hasDistanceBias) return mask;

    const { max, buckets } = DISTANCE;
    const table = graph.addInts(Array.from({ length: 2 * max + 1 }, (_, at) => bucketOf(at - max)));
    const byDistance = this.layers.lookUp(
      'encoder.relative_attention_bias',
      table,
      2 * buckets,
      network.attentionHeads,
    );
    const queries = graph.add('Unsqueeze', [this.places, graph.addInts([1])]);
    const distances = graph.add('Sub', [graph.add('Add', [this.places, graph.addInts([max])]), queries]);
    const entries = graph.add('Clip', [distances, graph.addInts([0], []), graph.addInts([2 * max], [])]);
    const byHead = graph.add('Gather', [graph.add('Transpose', [byDistance]), entries], { axis: 1 });
    return graph.add('Add', [mask, byHead]);
  }

  private layer(number: number, input: string, bias: string, firstOnly: boolean): string {
    const { layers, index } = this;
    const { graph, network } = layers;
    const { width, attentionHeads: count, family, sizes } = network;
    const heads = { count, size: width / count };
    const named = (part: keyof typeof family.layer) =>
      `${family.layer.stack}.${number}.${family.layer[part]}`;
    const reshape = (name: string, shape: number[]) => graph.add('Reshape', [name, graph.addInts(shape)]);

    // Every token is still a key and a value, but only those that are read need be queries.
    const rows = firstOnly ? index.firstTokens(input) : input;
    const queries = layers.dense(named('query'), rows);
    const keys = index.padHeads(layers.dense(named('key'), input), heads);
    const values = index.padHeads(layers.dense(named('value'), input), heads);
    const products = graph.add('MatMul', [
      firstOnly ? reshape(queries, [-1, count, 1, heads.size]) : index.padHeads(queries, heads),
      graph.add('Transpose', [keys], { perm: [0, 1, 3, 2] }),
    ]);
    const scores = graph.add('Add', [
      graph.add('Mul', [products, graph.addFloat(heads.size ** -0.5)]),
      firstOnly ? graph.add('Gather', [bias, graph.addInts([0])], { axis: 2 }) : bias,
    ]);
    const mixed = graph.add('MatMul', [graph.add('Softmax', [scores]), values]);
    const attended = layers.dense(
      named('attended'),
      firstOnly ? reshape(mixed, [-1, width]) : index.unpadHeads(mixed, heads),
    );
    const middle = layers.normalize(named('attentionNorm'), graph.add('Add', [attended, rows]));

    const [raised, inner] = layers.project(named('up'), middle, width, sizes.inner);
    const [lowered] = layers.project(named('down'), graph.add(network.activation, [raised]), inner, width);
    return layers.normalize(named('outputNorm'), graph.add('Add', [lowered, middle]));
  }
}
