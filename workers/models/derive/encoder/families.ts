// The encoders that can be built. They are one network, apart from what is listed here.

export interface Family {
  /** Before the encoder's own weights, in a checkpoint that has a head. */
  prefix: string;
  /** The names of a layer's weights. They follow `stack` and the layer's number. */
  layer: Record<
    'stack' | 'query' | 'key' | 'value' | 'attended' | 'attentionNorm' | 'up' | 'down' | 'outputNorm',
    string
  >;
  /** `input`: each token's type is an input. `first`: every token has the first type. */
  tokenTypes: 'input' | 'first' | 'none';
  /** Set where positions start after the padding token's id, and padding is not counted. */
  hasOffsetPositions: boolean;
  /** Set where attention has a learnt bias for the distance between two tokens. */
  hasDistanceBias?: boolean;
  /** The two layers between the first token and a sequence's logits. */
  classifier: { hidden: string; activation: 'Tanh' | 'Relu'; output: string };
}

const bert: Family = {
  prefix: 'bert.',
  layer: {
    stack: 'encoder.layer',
    query: 'attention.self.query',
    key: 'attention.self.key',
    value: 'attention.self.value',
    attended: 'attention.output.dense',
    attentionNorm: 'attention.output.LayerNorm',
    up: 'intermediate.dense',
    down: 'output.dense',
    outputNorm: 'output.LayerNorm',
  },
  tokenTypes: 'input',
  hasOffsetPositions: false,
  classifier: { hidden: 'pooler.dense', activation: 'Tanh', output: 'classifier' },
};

const roberta: Family = {
  ...bert,
  prefix: 'roberta.',
  tokenTypes: 'first',
  hasOffsetPositions: true,
  classifier: { hidden: 'classifier.dense', activation: 'Tanh', output: 'classifier.out_proj' },
};

const distilbert: Family = {
  prefix: 'distilbert.',
  layer: {
    stack: 'transformer.layer',
    query: 'attention.q_lin',
    key: 'attention.k_lin',
    value: 'attention.v_lin',
    attended: 'attention.out_lin',
    attentionNorm: 'sa_layer_norm',
    up: 'ffn.lin1',
    down: 'ffn.lin2',
    outputNorm: 'output_layer_norm',
  },
  tokenTypes: 'none',
  hasOffsetPositions: false,
  classifier: { hidden: 'pre_classifier', activation: 'Relu', output: 'classifier' },
};

const mpnet: Family = {
  ...roberta,
  prefix: 'mpnet.',
  layer: {
    ...bert.layer,
    query: 'attention.attn.q',
    key: 'attention.attn.k',
    value: 'attention.attn.v',
    attended: 'attention.attn.o',
    attentionNorm: 'attention.LayerNorm',
  },
  tokenTypes: 'none',
  hasDistanceBias: true,
};

/** By `model_type`. */
export const families = new Map<string, Family>([
  ['bert', bert],
  ['roberta', roberta],
  ['xlm-roberta', roberta],
  ['camembert', roberta],
  ['distilbert', distilbert],
  ['mpnet', mpnet],
]);
