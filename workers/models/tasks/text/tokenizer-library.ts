// The parts of @huggingface/tokenizers that we use. Its own declarations do not resolve under Node's rules.
import { Tokenizer } from '@huggingface/tokenizers';
import { z } from 'zod';
import { unigram, type Vocabulary } from './unigram.ts';

/** A normalizer, pre-tokenizer or post-processor in tokenizer.json. */
const stepConfig = z.looseObject({
  type: z.string(),
  add_prefix_space: z.boolean().optional(),
  behavior: z.string().optional(),
  invert: z.boolean().optional(),
  split: z.boolean().optional(),
  precompiled_charsmap: z.string().nullish(),
  content: z.string().optional(),
  trim_offsets: z.boolean().optional(),
  get pretokenizers() {
    return z.array(stepConfig).optional();
  },
  get processors() {
    return z.array(stepConfig).optional();
  },
});
export type StepConfig = z.output<typeof stepConfig>;

export const tokenizerFile = z.looseObject({
  model: z.looseObject({
    /** A list for Unigram. Not checked entry by entry, as it may have hundreds of thousands. */
    vocab: z.custom<Vocabulary | Record<string, number>>(),
    unk_id: z.int().nullish(),
    unk_token: z.string().nullish(),
    continuing_subword_prefix: z.string().nullish(),
  }),
  normalizer: stepConfig.nullable().default(null),
  pre_tokenizer: stepConfig.nullable().default(null),
  post_processor: stepConfig.nullable().default(null),
});
export type TokenizerFile = z.output<typeof tokenizerFile>;

export interface Normalizer {
  config: StepConfig;
  normalizers?: (Normalizer | null)[];
  pattern?: RegExp | null;
  normalize(text: string): string;
}

export interface PreTokenizer {
  tokenizers?: PreTokenizer[];
  pattern?: RegExp;
  replacement?: string;
  prepend_scheme?: string;
  byte_encoder?: Record<number, string>;
  pre_tokenize_text(text: string, options?: unknown): string[];
}

/** Cuts a text around its added tokens. */
export interface Splitter {
  split(text: string): string[];
}

export interface LibraryTokenizer {
  splitter_unnormalized: Splitter;
  splitter_normalized: Splitter;
  added_tokens_map: Map<string, { id: number; lstrip: boolean; rstrip: boolean }>;
  normalizer: Normalizer | null;
  pre_tokenizer: PreTokenizer | null;
  model: { tokens_to_ids: Map<string, number>; unk_token_id: number; _call(words: string[]): string[] };
  post_processor: {
    post_process(first: string[], second: string[] | null): { tokens: string[]; token_type_ids?: number[] };
  } | null;
  encode(text: string): { ids: number[] };
  token_to_id(token: string): number | undefined;
}

function open(file: TokenizerFile): LibraryTokenizer {
  return new Tokenizer({ added_tokens: [], ...file, decoder: null }, { unk_token: file.model.unk_token });
}

export function openTokenizer(file: TokenizerFile): LibraryTokenizer {
  const { vocab, merges, byte_fallback, continuing_subword_prefix } = file.model;
  if (merges && continuing_subword_prefix) throw new Error('BPE with a subword prefix is not supported');
  if (!Array.isArray(vocab)) return open(file);
  if (byte_fallback) throw new Error('Unigram with byte_fallback is not supported');

  const tokenizer = open({ ...file, model: { ...file.model, vocab: vocab.slice(0, 1) } });
  const { ids, split } = unigram(vocab);
  for (const [added, id] of tokenizer.model.tokens_to_ids) ids.set(added, id);
  tokenizer.model.tokens_to_ids = ids;
  tokenizer.model._call = (words) => words.flatMap(split);
  return tokenizer;
}
