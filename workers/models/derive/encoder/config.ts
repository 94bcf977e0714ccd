// From config.json to the network that it describes. A key is read, or known to change nothing, or refused.
import { z } from 'zod';
import { SetupError } from '../../../../src/core/errors.ts';
import { clip, quote } from '../../../../src/core/text.ts';
import { type Family, families } from './families.ts';
import { isInertKey } from './inert-keys.ts';

export type Head = 'none' | 'sequence' | 'token' | 'span';

/** A size that is undefined is left to the weights. */
export interface Network {
  family: Family;
  head: Head;
  width: number;
  layers: number;
  attentionHeads: number;
  /** An operator. */
  activation: string;
  epsilon: number;
  padId: number;
  sizes: Record<'vocabulary' | 'positions' | 'tokenTypes' | 'inner' | 'labels', number | undefined>;
}

/** By the end of the class's name. A language model's head only served to train the encoder. */
const heads = new Map<string, Head>([
  ['Model', 'none'],
  ['ForMaskedLM', 'none'],
  ['ForPreTraining', 'none'],
  ['ForSequenceClassification', 'sequence'],
  ['ForTokenClassification', 'token'],
  ['ForQuestionAnswering', 'span'],
]);
const CLASS_STEM = /^(Bert|Roberta|XLMRoberta|Camembert|DistilBert|MPNet)/;
const OTHER_STANDARD_HEADS = /(LMHeadModel|ForCausalLM|ForMultipleChoice|ForNextSentencePrediction)$/;

const activations = {
  gelu: 'com.microsoft.Gelu',
  gelu_python: 'com.microsoft.Gelu',
  gelu_new: 'com.microsoft.FastGelu',
  gelu_fast: 'com.microsoft.FastGelu',
  gelu_pytorch_tanh: 'com.microsoft.FastGelu',
  relu: 'Relu',
};

const identity = z.looseObject({ model_type: z.string(), architectures: z.array(z.string()).nullish() });

const size = z.int().positive();
const activation = z.enum(Object.keys(activations) as (keyof typeof activations)[]).default('gelu');

/** The defaults are those of transformers. */
const common = z.object({
  ...identity.shape,
  vocab_size: size.optional(),
  max_position_embeddings: size.optional(),
  pad_token_id: z.int().nonnegative().default(1),
  id2label: z.record(z.string(), z.unknown()).optional(),
  num_labels: size.optional(),
  position_embedding_type: z.literal('absolute').optional(),
  is_decoder: z.literal(false).optional(),
  is_causal: z.literal(false).optional(),
  is_encoder_decoder: z.literal(false).optional(),
  add_cross_attention: z.literal(false).optional(),
  pruned_heads: z.strictObject({}).optional(),
});
const bertKeys = common.extend({
  hidden_size: size.default(768),
  num_hidden_layers: size.default(12),
  num_attention_heads: size.default(12),
  intermediate_size: size.optional(),
  hidden_act: activation,
  layer_norm_eps: z.number().nonnegative().default(1e-12),
  type_vocab_size: size.optional(),
});
// transformers uses these two whatever the file says.
const mpnetKeys = bertKeys.extend({
  pad_token_id: z.literal(1).default(1),
  relative_attention_num_buckets: z.literal(32).optional(),
});
const distilbertKeys = common.extend({
  dim: size.default(768),
  n_layers: size.default(6),
  n_heads: size.default(12),
  hidden_dim: size.optional(),
  activation,
  // The table is among the weights either way.
  sinusoidal_pos_embds: z.boolean().optional(),
  layer_norm_eps: z.literal(1e-12).default(1e-12),
});

/** Whether the model is the builder's to serve. It may still be refused, for a setting or a weight that is named. */
export function canBuildEncoder(config: unknown): boolean {
  const { data } = identity.safeParse(config);
  return !!data && families.has(data.model_type) && !OTHER_STANDARD_HEADS.test(data.architectures?.[0] ?? '');
}

export const cannotBuild = (
  cause: string,
  fix = 'Export the model to ONNX, or serve it from a .py source.',
) => `Sluice cannot build this model from its safetensors: ${cause}. ${fix}`;

const refusal = (cause: string, fix?: string) => new SetupError(cannotBuild(cause, fix));

function readKeys<T extends z.ZodObject>(schema: T, config: Record<string, unknown>, ignored: string[]) {
  const given = Object.entries(config).filter(([, value]) => value !== null);
  const { data, error } = schema.safeParse(Object.fromEntries(given));
  if (error) {
    const key = String(error.issues[0]?.path[0]);
    throw refusal(`config.json sets ${key} to ${clip(JSON.stringify(config[key]))}, which is not supported`);
  }
  const unknown = given
    .map(([key]) => key)
    .filter((key) => !Object.hasOwn(schema.shape, key) && !isInertKey(key) && !ignored.includes(key));
  if (unknown.length === 0) return data;
  throw refusal(
    `it does not understand ${clip(unknown.map(quote).join(', '), 300)} in config.json`,
    'List in `ignore_config` any key that does not change the network. Otherwise export the model to ONNX, or serve it from a .py source.',
  );
}

/** Under BERT's names. */
function readSettings(config: z.output<typeof identity>, ignored: string[]): z.output<typeof bertKeys> {
  if (config.model_type !== 'distilbert') {
    return readKeys(config.model_type === 'mpnet' ? mpnetKeys : bertKeys, config, ignored);
  }
  const keys = readKeys(distilbertKeys, config, ignored);
  return {
    ...keys,
    hidden_size: keys.dim,
    num_hidden_layers: keys.n_layers,
    num_attention_heads: keys.n_heads,
    intermediate_size: keys.hidden_dim,
    hidden_act: keys.activation,
  };
}

/** `ignored` are keys that the user vouches for. */
export function describeNetwork(config: unknown, ignored: string[] = []): Network {
  const { data } = identity.safeParse(config);
  if (!data) throw refusal('it needs a config.json that names its model_type, beside the weights');
  const family = families.get(data.model_type);
  if (!family) {
    throw refusal(
      `its model_type is ${quote(data.model_type)}, and not one of ${[...families.keys()].join(', ')}`,
    );
  }
  const architecture = data.architectures?.[0] ?? 'BertModel';
  const head = CLASS_STEM.test(architecture) ? heads.get(architecture.replace(CLASS_STEM, '')) : undefined;
  if (!head)
    throw refusal(`config.json sets architectures to ${quote(architecture)}, which is not supported`);

  const settings = readSettings(data, ignored);
  const { hidden_size: width, num_attention_heads: attentionHeads, id2label } = settings;
  if (width % attentionHeads !== 0) {
    throw refusal(
      `its width of ${width} does not divide among ${attentionHeads} attention heads`,
      'Mend config.json.',
    );
  }
  return {
    family,
    head,
    width,
    attentionHeads,
    layers: settings.num_hidden_layers,
    activation: activations[settings.hidden_act],
    epsilon: settings.layer_norm_eps,
    padId: settings.pad_token_id,
    sizes: {
      vocabulary: settings.vocab_size,
      positions: settings.max_position_embeddings,
      tokenTypes: settings.type_vocab_size,
      inner: settings.intermediate_size,
      labels: id2label ? Object.keys(id2label).length : settings.num_labels,
    },
  };
}
