// Tokens with their places in the text. The library gives none, so this repeats its steps and keeps track.
import { type AlignedText, align, mapCharacters, normalizeAligned, sliceAligned } from './aligned-text.ts';
import type { LibraryTokenizer, Splitter, StepConfig, TokenizerFile } from './tokenizer-library.ts';

export interface Token {
  id: number;
  /** In code points, as Python counts. */
  start: number;
  end: number;
  /** Equal for the tokens of one word. */
  word: number;
  /** Whether transformers' pipelines take it for the rest of a word. */
  isSubword: boolean;
}

const DROPS_SPACES = ['BertPreTokenizer', 'Whitespace', 'WhitespaceSplit'];

function findStep(config: StepConfig | null, ...types: string[]): StepConfig | undefined {
  if (!config || types.includes(config.type)) return config ?? undefined;
  const inner = config.pretokenizers ?? config.processors ?? [];
  return inner.map((step) => findStep(step, ...types)).find(Boolean);
}

/** Throws for a tokenizer whose pieces do not spell out their words. */
export function offsetReader(tokenizer: LibraryTokenizer, file: TokenizerFile): (text: string) => Token[] {
  if (file.model.byte_fallback || file.model.end_of_word_suffix) {
    throw new Error('offsets cannot be found for BPE with byte_fallback or a suffix');
  }
  const { model, normalizer, pre_tokenizer: splitter, added_tokens_map: added } = tokenizer;
  const prefix = file.model.continuing_subword_prefix ?? '';
  const steps = splitter?.tokenizers ?? [splitter];
  const bytes = steps.find((step) => step?.byte_encoder)?.byte_encoder;
  const space = bytes?.[0x20] ?? steps.find((step) => step?.replacement)?.replacement;
  const keepsSpaces = space && !findStep(file.pre_tokenizer, ...DROPS_SPACES);
  const processor = findStep(file.post_processor, 'RobertaProcessing', 'ByteLevel');
  const trims = processor && (processor.trim_offsets ?? true);

  /** A character as it is written in the vocabulary. */
  function spell(char: string): string {
    if (bytes) return Array.from(Buffer.from(char), (byte) => bytes[byte]).join('');
    return char === ' ' && keepsSpaces ? space : char;
  }

  return (text) => {
    const chars = [...text];
    const tokens: Token[] = [];
    let words = 0;

    function add(piece: string, from: AlignedText, at: number, length: number, continues: boolean): void {
      const id = added.get(piece)?.id ?? model.tokens_to_ids.get(piece) ?? model.unk_token_id;
      let start = from.origins[at] ?? 0;
      let end = (from.origins[at + length - 1] ?? start) + 1;
      if (trims) {
        const spelt = from.text.slice(at, at + length);
        const [leading = 0, trailing = 0] = [/^[Ġ\s]*/, /(?<![Ġ\s])[Ġ\s]*$/].map(
          (edge) => edge.exec(spelt)?.[0].length,
        );
        const isPrefix = leading === 1 && start === 0 && (processor.add_prefix_space ?? true);
        if (!isPrefix) start = Math.min(start + leading, end);
        if (end >= trailing) end = Math.max(end - trailing, start);
      }
      const followsText = start > 0 && chars[start - 1] !== ' ' && chars[start] !== ' ';
      const differs = continues || [...piece].length !== end - start;
      const isSubword = id !== model.unk_token_id && (prefix ? differs : followsText);
      tokens.push({ id, start, end, word: words, isSubword });
    }

    function readWords(section: AlignedText, index: number): void {
      const spelt = space ? mapCharacters(section, spell) : section;
      let cursor = 0;
      for (const word of splitter?.pre_tokenize_text(section.text, { section_index: index }) ?? [
        section.text,
      ]) {
        // A space that the pre-tokenizer put before a word stands for the word's first character.
        const isGiven = keepsSpaces && spelt.text.startsWith(word, cursor);
        const extra = space && word.startsWith(space) && !isGiven ? space.length : 0;
        const first = Math.max(cursor, spelt.text.indexOf(word.slice(extra), cursor));
        cursor = first + word.length - extra;
        const origins = spelt.origins.slice(first, cursor);
        const aligned = { text: word, origins: extra ? [spelt.origins[first] ?? 0, ...origins] : origins };

        const pieces = model._call([word]);
        let at = 0;
        for (const [place, piece] of pieces.entries()) {
          const letters = place > 0 ? piece.slice(prefix.length) : piece;
          const known = word.startsWith(letters, at) ? letters.length : 1;
          const length = place === pieces.length - 1 ? word.length - at : known;
          add(piece, aligned, at, length, place > 0);
          at += length;
        }
        words++;
      }
    }

    /** Takes out the added tokens, with any white space that they swallow, and gives `read` the rest. */
    function readSections(whole: AlignedText, by: Splitter, read: typeof readWords): void {
      const parts = by.split(whole.text);
      let at = 0;
      let taken = 0;
      for (const [index, part] of parts.entries()) {
        const token = added.get(part);
        const next = parts[index + 1] ?? '';
        let end = at + part.length;
        if (token?.rstrip) end += next.length - next.trimStart().length;
        if (!token && added.get(next)?.lstrip) end = at + part.trimEnd().length;
        if (token) {
          add(part, whole, taken, end - taken, false);
          words++;
        } else if (end > taken) read(sliceAligned(whole, taken, end), index);
        taken = Math.max(taken, end);
        at += part.length;
      }
    }

    readSections(align(text), tokenizer.splitter_unnormalized, (section, index) =>
      readSections(normalizeAligned(section, normalizer), tokenizer.splitter_normalized, (part) =>
        readWords(part, index),
      ),
    );
    return tokens;
  };
}
