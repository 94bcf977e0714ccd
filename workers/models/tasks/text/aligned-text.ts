// Normalised text that remembers where each of its characters came from, as Python's tokenizers do.
import type { Normalizer } from './tokenizer-library.ts';

export interface AlignedText {
  text: string;
  /** For each UTF-16 unit, the code point of the original that it stands for. */
  origins: number[];
}

/** A run of ASCII that no mark follows, or a character with whatever a normalizer may join to it. */
const CLUSTER =
  /[ -~]+(?![^\0-\x7f])|\r\n|.[\p{M}\p{Grapheme_Extend}\p{Emoji_Modifier}\p{Join_Control}\u0e33\u0eb3\u1160-\u11ff]*/gsu;

export function align(text: string): AlignedText {
  const origins: number[] = [];
  let index = 0;
  for (const char of text) {
    origins.push(index);
    if (char.length > 1) origins.push(index);
    index++;
  }
  return { text, origins };
}

export const sliceAligned = ({ text, origins }: AlignedText, start: number, end: number): AlignedText => ({
  text: text.slice(start, end),
  origins: origins.slice(start, end),
});

function append(to: AlignedText, text: string, origin: (unit: number) => number | undefined): void {
  to.text += text;
  for (let unit = 0; unit < text.length; unit++) to.origins.push(origin(unit) ?? 0);
}

/** Each character becomes what `map` makes of it. */
export function mapCharacters(given: AlignedText, map: (char: string) => string): AlignedText {
  const result: AlignedText = { text: '', origins: [] };
  let at = 0;
  for (const char of given.text) {
    append(result, map(char), () => given.origins[at]);
    at += char.length;
  }
  return result;
}

function mapClusters(given: AlignedText, map: (text: string) => string): AlignedText {
  const result: AlignedText = { text: '', origins: [] };
  for (const { 0: cluster, index } of given.text.matchAll(CLUSTER)) {
    const whole = map(cluster);
    const part = sliceAligned(given, index, index + cluster.length);
    const singly = whole === cluster ? part : mapCharacters(part, map);
    // Where characters were joined, those that come out take the first places.
    const { origins } = singly.text === whole ? singly : part;
    append(result, whole, (unit) => origins[unit] ?? origins.at(-1));
  }
  return result;
}

function replace(given: AlignedText, pattern: RegExp, content: string): AlignedText {
  const result: AlignedText = { text: '', origins: [] };
  let at = 0;
  const keepUntil = (end: number) =>
    append(result, given.text.slice(at, end), (unit) => given.origins[at + unit]);
  for (const { 0: match, index } of given.text.matchAll(pattern)) {
    keepUntil(index);
    at = index + match.length;
    append(result, content, () => given.origins[at - 1]);
  }
  keepUntil(given.text.length);
  return result;
}

export function normalizeAligned(given: AlignedText, step: Normalizer | null): AlignedText {
  if (!step || !given.text) return given;
  if (step.normalizers) return step.normalizers.reduce(normalizeAligned, given);
  const { type, content = '' } = step.config;
  if (type === 'Replace') return step.pattern ? replace(given, step.pattern, content) : given;
  if (type !== 'Strip' && type !== 'Prepend') return mapClusters(given, (text) => step.normalize(text));

  const text = step.normalize(given.text);
  const shift = type === 'Strip' ? given.text.indexOf(text) : given.text.length - text.length;
  return {
    text,
    origins: Array.from(text.split(''), (_, unit) => given.origins[Math.max(0, unit + shift)] ?? 0),
  };
}
