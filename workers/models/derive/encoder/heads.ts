// What follows the encoder. Outputs have the names that Optimum's exports give them.
import type { Head } from './config.ts';
import type { Encoder } from './encoder.ts';
import type { Layers } from './layers.ts';

/** By name, each output's value and shape. */
export type Outputs = Record<string, [value: string, shape: (number | string)[]]>;

export const BATCH = 'batch_size';
export const TOKENS = 'sequence_length';

export const addHead: Record<Head | 'pooler', (encoder: Encoder, layers: Layers) => Outputs> = {
  none: (encoder, { network }) => ({
    last_hidden_state: [encoder.index.pad(encoder.encode()), [BATCH, TOKENS, network.width]],
  }),

  pooler(encoder, layers) {
    const { graph, network } = layers;
    const rows = encoder.encode();
    const pooled = graph.add('Tanh', [layers.dense('pooler.dense', encoder.index.firstTokens(rows))]);
    return {
      last_hidden_state: [encoder.index.pad(rows), [BATCH, TOKENS, network.width]],
      pooler_output: [pooled, [BATCH, network.width]],
    };
  },

  sequence(encoder, layers) {
    const { family, width, sizes } = layers.network;
    const { hidden, activation, output } = family.classifier;
    const pooled = layers.graph.add(activation, [layers.dense(hidden, encoder.encode({ firstOnly: true }))]);
    const [logits, labels] = layers.project(output, pooled, width, sizes.labels);
    return { logits: [logits, [BATCH, labels]] };
  },

  token(encoder, layers) {
    const { width, sizes } = layers.network;
    const [logits, labels] = layers.project('classifier', encoder.encode(), width, sizes.labels);
    return { logits: [encoder.index.pad(logits), [BATCH, TOKENS, labels]] };
  },

  span(encoder, layers) {
    const { graph, network } = layers;
    const both = encoder.index.pad(layers.project('qa_outputs', encoder.encode(), network.width, 2)[0]);
    const column = (at: number) => graph.add('Gather', [both, graph.addInts([at], [])], { axis: 2 });
    return { start_logits: [column(0), [BATCH, TOKENS]], end_logits: [column(1), [BATCH, TOKENS]] };
  },
};
