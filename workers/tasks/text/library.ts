// The parts of @huggingface/tokenizers that we use. Its own declarations do not resolve under Node's rules.
import { Tokenizer } from '@huggingface/tokenizers';
import { z } from 'zod';

/** A normalizer, pre-tokenizer or post-processor in tokenizer.json. */
export const stepConfig = z.looseObject({
  type: z.string(),
  add_prefix_space: z.boolean().optional(),
  split: z.boolean().optional(),
  precompiled_charsmap: z.string().nullish(),
  get pretokenizers() {
    return z.array(stepConfig).optional();
  },
});
export type StepConfig = z.output<typeof stepConfig>;

export const tokenizerFile = z.looseObject({
  normalizer: stepConfig.nullable().default(null),
  pre_tokenizer: stepConfig.nullable().default(null),
  post_processor: stepConfig.nullable().default(null),
});
export type TokenizerFile = z.output<typeof tokenizerFile>;

export interface Normalizer {
  config: StepConfig;
  normalizers?: (Normalizer | null)[];
  normalize(text: string): string;
}

export interface PreTokenizer {
  tokenizers?: PreTokenizer[];
  pattern?: RegExp;
  replacement?: string;
  prepend_scheme?: string;
  pre_tokenize_text(text: string, options?: unknown): string[];
}

export interface LibraryTokenizer {
  normalizer: Normalizer | null;
  pre_tokenizer: PreTokenizer | null;
  model: { fuse_unk: boolean; _call(words: string[]): string[] };
  post_processor: {
    post_process(first: string[], second: string[] | null): { tokens: string[]; token_type_ids?: number[] };
  } | null;
  encode(text: string): { ids: number[] };
  token_to_id(token: string): number | undefined;
}

export const openTokenizer = (file: TokenizerFile): LibraryTokenizer =>
  new Tokenizer({ added_tokens: [], ...file, decoder: null }, {});
