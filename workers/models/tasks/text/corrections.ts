// Where @huggingface/tokenizers gives other ids than Python's tokenizers, these make it agree.
import { z } from 'zod';
import { charsmapNormalizer } from './charsmap.ts';
import type {
  LibraryTokenizer,
  Normalizer,
  PreTokenizer,
  StepConfig,
  TokenizerFile,
} from './tokenizer-library.ts';

const bertConfig = z.object({
  clean_text: z.boolean().default(true),
  handle_chinese_chars: z.boolean().default(true),
  strip_accents: z.boolean().nullish(),
  lowercase: z.boolean().default(true),
});

const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;
const IDEOGRAPH =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;
const PUNCTUATION = /[\p{P}$+<=>^`|~]/gu;
const UNBROKEN = /\P{White_Space}+/gu;
const WORD = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}`;
const WORD_OR_SIGNS = new RegExp(`[${WORD}]+|[^${WORD}\\p{White_Space}]+`, 'gu');

/** A character at a time, so that a sigma at the end of a word stays σ. */
const lowerCase = (text: string) => text.replaceAll('Σ', 'σ').toLowerCase();

/** The library's own misses ideographs beyond U+FFFF, and is also the slowest step by far. */
function bertNormalizer(config: z.output<typeof bertConfig>): (text: string) => string {
  return (given) => {
    if (/^[ -~]*$/.test(given)) return config.lowercase ? given.toLowerCase() : given;
    let text = config.clean_text ? given.replace(UNPRINTABLE, '').replace(/\p{White_Space}/gu, ' ') : given;
    if (config.handle_chinese_chars) text = text.replace(IDEOGRAPH, ' $& ');
    if (config.strip_accents ?? config.lowercase) text = text.normalize('NFD').replace(/\p{Mn}/gu, '');
    return config.lowercase ? lowerCase(text) : text;
  };
}

function correctNormalizer(step: Normalizer | null): void {
  if (!step) return;
  const { type, precompiled_charsmap: charsmap } = step.config;
  step.normalizers?.forEach(correctNormalizer);
  if (type === 'BertNormalizer') step.normalize = bertNormalizer(bertConfig.parse(step.config));
  if (type === 'Lowercase') step.normalize = lowerCase;
  if (type === 'Precompiled') step.normalize = charsmap ? charsmapNormalizer(charsmap) : (text) => text;
}

function correctMetaspace(step: PreTokenizer, config: StepConfig): void {
  if (config.add_prefix_space === false) step.prepend_scheme = 'never';
  if (config.split === false) return;
  const mark = step.pre_tokenize_text.bind(step);
  const beforeMark = new RegExp(`(?=\\u{${step.replacement?.codePointAt(0)?.toString(16)}})`, 'u');
  step.pre_tokenize_text = (text, options) => mark(text, options).flatMap((all) => all.split(beforeMark));
}

/** The library treats every `behavior` as one or the other of two. */
function correctSplit(
  step: PreTokenizer,
  pattern: RegExp,
  { behavior = 'Isolated', invert }: StepConfig,
): void {
  if (invert && behavior === 'Removed') return;
  if ((invert && behavior !== 'Isolated') || behavior === 'MergedWithNext')
    throw new Error(`splitting by ${behavior} is not supported`);
  step.pre_tokenize_text = (text) => {
    const parts: string[] = [];
    let at = 0;
    for (const { 0: match, index } of text.matchAll(pattern)) {
      const hasGap = index > at;
      if (hasGap) parts.push(text.slice(at, index));
      const joins = behavior === (hasGap ? 'MergedWithPrevious' : 'Contiguous');
      if (behavior !== 'Removed') parts.push(joins ? (parts.pop() ?? '') + match : match);
      at = index + match.length;
    }
    return [...parts, text.slice(at)].filter(Boolean);
  };
}

/** Mostly, JavaScript's `\s` and `\w` are not Unicode's. */
function correctPreTokenizer(step: PreTokenizer | null, config: StepConfig | null | undefined): void {
  if (!step || !config) return;
  for (const [index, inner] of step.tokenizers?.entries() ?? []) {
    correctPreTokenizer(inner, config.pretokenizers?.[index]);
  }
  if (config.type === 'Metaspace') correctMetaspace(step, config);
  if (config.type === 'Split' && step.pattern) correctSplit(step, step.pattern, config);
  if (config.type === 'Punctuation') correctSplit(step, PUNCTUATION, config);
  if (config.type === 'Whitespace') step.pre_tokenize_text = (text) => text.match(WORD_OR_SIGNS) ?? [];
  if (config.type === 'WhitespaceSplit') step.pre_tokenize_text = (text) => text.match(UNBROKEN) ?? [];
  if (config.type === 'ByteLevel' && step.pattern) {
    const source = step.pattern.source.replaceAll('\\s', '\\p{White_Space}');
    step.pattern = new RegExp(source.replaceAll('\\S', '\\P{White_Space}'), 'gu');
  }
}

export function correct({ normalizer, pre_tokenizer }: LibraryTokenizer, file: TokenizerFile): void {
  correctNormalizer(normalizer);
  correctPreTokenizer(pre_tokenizer, file.pre_tokenizer);
}
