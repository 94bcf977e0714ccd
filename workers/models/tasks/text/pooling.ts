// How a text's token vectors become one. Each rule sees only the text's own tokens, never padding.

/** `vectors` holds a row of `width` for each token, and the rows from `start` up to `end` count. */
export interface Tokens {
  vectors: Float32Array;
  width: number;
  start: number;
  end: number;
}

const rowOf = ({ vectors, width }: Tokens, index: number) =>
  vectors.slice(index * width, (index + 1) * width);

function weightedSum({ vectors, width, start, end }: Tokens, weightOf: (index: number) => number) {
  const sums = new Float64Array(width);
  for (let index = start; index < end; index++) {
    const weight = weightOf(index);
    const offset = index * width;
    for (let at = 0; at < width; at++) sums[at] = (sums[at] ?? 0) + weight * (vectors[offset + at] ?? 0);
  }
  return new Float32Array(sums);
}

function largest(tokens: Tokens): Float32Array {
  const { vectors, width, start, end } = tokens;
  const best = rowOf(tokens, start);
  for (let offset = start * width; offset < end * width; offset += width) {
    for (let at = 0; at < width; at++) best[at] = Math.max(best[at] ?? 0, vectors[offset + at] ?? 0);
  }
  return best;
}

const triangle = (count: number) => (count * (count + 1)) / 2;

/** By sentence-transformers' names, in the order in which it joins several. */
export const poolings = {
  cls: (tokens) => rowOf(tokens, tokens.start),
  max: largest,
  mean: (tokens) => weightedSum(tokens, () => 1 / (tokens.end - tokens.start)),
  mean_sqrt_len_tokens: (tokens) => weightedSum(tokens, () => 1 / Math.sqrt(tokens.end - tokens.start)),
  weightedmean: (tokens) =>
    weightedSum(tokens, (index) => (index + 1) / (triangle(tokens.end) - triangle(tokens.start))),
  lasttoken: (tokens) => rowOf(tokens, tokens.end - 1),
} satisfies Record<string, (tokens: Tokens) => Float32Array>;
export type Pooling = keyof typeof poolings;

export function joinVectors(vectors: Float32Array[]): Float32Array {
  if (vectors.length === 1 && vectors[0]) return vectors[0];
  const width = vectors[0]?.length ?? 0;
  const joined = new Float32Array(vectors.length * width);
  for (const [index, vector] of vectors.entries()) joined.set(vector, index * width);
  return joined;
}

export function toUnitLength(vector: Float32Array): Float32Array {
  let squares = 0;
  for (let at = 0; at < vector.length; at++) squares += (vector[at] ?? 0) ** 2;
  const length = Math.max(Math.sqrt(squares), 1e-12);
  const unit = new Float32Array(vector.length);
  for (let at = 0; at < vector.length; at++) unit[at] = (vector[at] ?? 0) / length;
  return unit;
}
