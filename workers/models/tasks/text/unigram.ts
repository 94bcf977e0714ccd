// SentencePiece's Unigram model. The library's takes seconds and hundreds of megabytes to load a large
// vocabulary, on the event loop that renews leases; this one needs only a map.

const UNKNOWN_PENALTY = 10;

export type Vocabulary = [piece: string, score: number][];

export function unigram(vocabulary: Vocabulary) {
  const ids = new Map<string, number>();
  const scores = new Float64Array(vocabulary.length);
  let longest = 0;
  for (const [id, [piece, score]] of vocabulary.entries()) {
    ids.set(piece, id);
    scores[id] = score;
    longest = Math.max(longest, piece.length);
  }
  const unknownScore = scores.reduce((a, b) => Math.min(a, b)) - UNKNOWN_PENALTY;

  /** The likeliest pieces of a word. A run of unknown characters comes out as one piece with no id. */
  function split(word: string): string[] {
    // For each place, the best score of the text before it, and where the last piece of that starts.
    const best = new Float64Array(word.length + 1).fill(-Infinity, 1);
    const starts = new Int32Array(word.length + 1);
    for (let start = 0, next = 0; start < word.length; start = next) {
      next = start + ((word.codePointAt(start) ?? 0) > 0xffff ? 2 : 1);
      for (let end = next; end <= Math.max(next, Math.min(word.length, start + longest)); end++) {
        const id = ids.get(word.slice(start, end));
        if (id === undefined && end > next) continue;
        const score = (best[start] ?? 0) + (id === undefined ? unknownScore : (scores[id] ?? 0));
        if (score <= (best[end] ?? 0)) continue;
        best[end] = score;
        starts[end] = start;
      }
    }
    const pieces: string[] = [];
    for (let end = word.length, inUnknown = false; end > 0; end = starts[end] ?? 0) {
      const piece = word.slice(starts[end], end);
      const isUnknown = !ids.has(piece);
      pieces.push(isUnknown && inUnknown ? piece + pieces.pop() : piece);
      inUnknown = isUnknown;
    }
    return pieces.reverse();
  }

  return { ids, split };
}
