// The tokenizer.json that transformers would make, for a model that has only vocab.txt, or vocab.json and merges.txt.
import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { SetupError } from '../../../../src/core/errors.ts';
import { quote } from '../../../../src/core/text.ts';
import { findModelFile, readModelJson } from '../../model-files.ts';
import { type TokenizerFile, tokenizerFile } from './tokenizer-library.ts';

const addedToken = z.object({
  content: z.string(),
  lstrip: z.boolean().optional(),
  rstrip: z.boolean().optional(),
  normalized: z.boolean().optional(),
  special: z.boolean().optional(),
});
const token = z.union([z.string().transform((content) => ({ content })), addedToken]);
const roles = [
  'unk_token',
  'cls_token',
  'sep_token',
  'pad_token',
  'mask_token',
  'bos_token',
  'eos_token',
] as const;
type Role = (typeof roles)[number];
const specialTokens = z.object({
  ...(Object.fromEntries(roles.map((role) => [role, token.nullish()])) as Record<
    Role,
    z.ZodOptional<z.ZodNullable<typeof token>>
  >),
  additional_special_tokens: z.array(token).nullish(),
});
const tokenizerConfig = specialTokens.extend({
  tokenizer_class: z.string().nullish(),
  add_prefix_space: z.boolean().nullish(),
  added_tokens_decoder: z.record(z.string(), addedToken).nullish(),
});
const networkConfig = z.object({ model_type: z.string().nullish(), tokenizer_class: z.string().nullish() });
const ids = z.record(z.string(), z.int());

type Kind = 'bert' | 'mpnet' | 'roberta';
/** By `model_type`, or by the tokenizer's class in lower case. */
const kinds = new Map<string, Kind>([
  ['bert', 'bert'],
  ['distilbert', 'bert'],
  ['electra', 'bert'],
  ['mpnet', 'mpnet'],
  ['roberta', 'roberta'],
]);

const angled = {
  unk_token: '<unk>',
  cls_token: '<s>',
  sep_token: '</s>',
  pad_token: '<pad>',
  mask_token: '<mask>',
};
const usualTokens: Record<Kind, Partial<Record<Role, string>>> = {
  bert: {
    unk_token: '[UNK]',
    cls_token: '[CLS]',
    sep_token: '[SEP]',
    pad_token: '[PAD]',
    mask_token: '[MASK]',
  },
  mpnet: { ...angled, unk_token: '[UNK]' },
  roberta: angled,
};

async function readLines(folders: string[], name: string): Promise<string[]> {
  const path = findModelFile(folders, name);
  if (!path) throw new SetupError(`There is no tokenizer.json or ${name} in ${folders[0]}. Copy one there.`);
  return (await readFile(path, 'utf8')).replace(/^\ufeff|\r?\n$/g, '').split(/\r?\n/);
}

async function readWordPiece(folders: string[], unknown: string | undefined) {
  const vocab = Object.fromEntries((await readLines(folders, 'vocab.txt')).map((piece, id) => [piece, id]));
  return {
    normalizer: { type: 'BertNormalizer' },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    model: { type: 'WordPiece', vocab, unk_token: unknown, continuing_subword_prefix: '##' },
  };
}

async function readBytePairs(folders: string[], addsSpace: boolean) {
  const vocab = await readModelJson(folders, 'vocab.json', ids);
  if (!vocab)
    throw new SetupError(`There is no tokenizer.json or vocab.json in ${folders[0]}. Copy one there.`);
  const merges = (await readLines(folders, 'merges.txt')).filter(
    (line) => line && !line.startsWith('#version'),
  );
  return {
    pre_tokenizer: { type: 'ByteLevel', add_prefix_space: addsSpace, trim_offsets: true },
    model: { type: 'BPE', vocab, merges },
  };
}

/** Undefined if there is no vocabulary either. */
export async function tokenizerFromVocabulary(folders: string[]): Promise<TokenizerFile | undefined> {
  if (!findModelFile(folders, 'vocab.txt') && !findModelFile(folders, 'vocab.json')) return undefined;
  const network = await readModelJson(folders, 'config.json', networkConfig);
  const config = {
    ...(await readModelJson(folders, 'tokenizer_config.json', tokenizerConfig)),
    ...(await readModelJson(folders, 'special_tokens_map.json', specialTokens)),
  };
  const named = config.tokenizer_class ?? network?.tokenizer_class ?? network?.model_type ?? 'unnamed';
  const kind = kinds.get(named.replace(/Tokenizer(Fast)?$/, '').toLowerCase());
  if (!kind) {
    throw new SetupError(
      `There is no tokenizer.json in ${folders[0]}, and Sluice cannot make one for the tokenizer ${quote(named)}. Write one with AutoTokenizer's save_pretrained, or serve the model from a .py source.`,
    );
  }
  const textOf = (role: Role) => config[role]?.content ?? usualTokens[kind][role];
  const addsSpace = config.add_prefix_space ?? false;
  const steps = await (kind === 'roberta'
    ? readBytePairs(folders, addsSpace)
    : readWordPiece(folders, textOf('unk_token')));

  const added = new Map(Object.entries((await readModelJson(folders, 'added_tokens.json', ids)) ?? {}));
  const described = Object.entries(config.added_tokens_decoder ?? {});
  for (const [id, { content }] of described) added.set(content, Number(id));
  const idOf = (content = '') =>
    added.get(content) ??
    (Object.hasOwn(steps.model.vocab, content) ? steps.model.vocab[content] : undefined);
  function required(role: Role) {
    const id = idOf(textOf(role));
    if (id !== undefined) return [textOf(role), id];
    throw new SetupError(`The vocabulary in ${folders[0]} lacks the token ${textOf(role)}. Copy it again.`);
  }
  if (kind !== 'roberta') required('unk_token');

  const special = [
    ...roles.map((role) => ({
      content: textOf(role),
      lstrip: role === 'mask_token' && kind !== 'bert',
      ...config[role],
    })),
    ...(config.additional_special_tokens ?? []),
  ];
  // A later description of a token replaces an earlier one.
  const tokens = [
    ...[...added.keys()].map((content) => ({ content, normalized: true })),
    ...special.map((entry) => ({ normalized: false, ...entry, special: true })),
    ...described.map(([, entry]) => entry),
  ].map((entry) => ({ ...entry, id: idOf(entry.content) }));
  return tokenizerFile.parse({
    ...steps,
    added_tokens: [...new Map(tokens.map((entry) => [entry.content, entry])).values()].filter(
      ({ id }) => id !== undefined,
    ),
    post_processor: {
      type: kind === 'bert' ? 'BertProcessing' : 'RobertaProcessing',
      cls: required('cls_token'),
      sep: required('sep_token'),
      add_prefix_space: addsSpace,
      trim_offsets: true,
    },
  });
}
