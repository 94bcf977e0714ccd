// SentencePiece's compiled normalisation rules: a double-array trie from UTF-8 to replacement text.

/** Longer graphemes are looked up a character at a time, as Python's tokenizers do. */
const GRAPHEME_BYTES_MAX = 5;
/** Every grapheme that is short enough to matter, and every longer one that could hold a short one. */
const GRAPHEME =
  /\r\n|[\p{Cc}\p{Zl}\p{Zp}]|(?!\p{Join_Control})\p{Cf}|.[\p{Grapheme_Extend}\p{Mc}\p{Emoji_Modifier}\p{Join_Control}\u0e33\u0eb3]*/gsu;
const REMEMBERED_MAX = 20_000;

export function charsmapNormalizer(base64: string): (text: string) => string {
  const bytes = Buffer.from(base64, 'base64');
  const replacements = bytes.subarray(4 + bytes.readUInt32LE(0));
  const unitAt = (index: number) => bytes.readUInt32LE(4 + 4 * index);
  const offsetOf = (unit: number) => (unit >>> 10) << ((unit & 512) >>> 6);

  /** The replacement for the shortest rule that `text` starts with. */
  function lookUp(text: string): string | undefined {
    let at = offsetOf(unitAt(0));
    for (const byte of Buffer.from(text)) {
      at ^= byte;
      const unit = unitAt(at);
      if (byte === 0 || (unit & 0x800000ff) !== byte) return undefined;
      at ^= offsetOf(unit);
      if (unit & 256) {
        const start = unitAt(at) & 0x7fffffff;
        return replacements.toString('utf8', start, replacements.indexOf(0, start));
      }
    }
    return undefined;
  }

  const remembered = new Map<string, string>();
  function replace(grapheme: string): string {
    const known = remembered.get(grapheme);
    if (known !== undefined) return known;
    if (Buffer.byteLength(grapheme) > GRAPHEME_BYTES_MAX) return Array.from(grapheme, replace).join('');
    const result = lookUp(grapheme) ?? Array.from(grapheme, (char) => lookUp(char) ?? char).join('');
    if (remembered.size < REMEMBERED_MAX) remembered.set(grapheme, result);
    return result;
  }

  return (text) => text.replace(GRAPHEME, replace);
}
