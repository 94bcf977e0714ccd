// Retrieve, then rerank: a quick model picks a few candidates, and a slower one puts them in order.
import type { Pipeline } from 'sluice/pipeline';
import documents from './documents.json' with { type: 'json' };

/** A real service would keep these in a vector database. */
let vectors: number[][] | undefined;

const dot = (a: number[], b: number[]) => a.reduce((sum, value, at) => sum + value * (b[at] ?? 0), 0);
const cosine = (a: number[], b: number[]) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));

export default (async (input, { call, options, invalidInput }) => {
  const query = input?.query;
  if (typeof query !== 'string') throw invalidInput('Send {"query": "…"}.');

  const [wanted, known] = await Promise.all([
    call<number[]>('embed', { text: query }),
    vectors ?? call<number[][]>('embed', { text: documents }),
  ]);
  vectors = known;
  const candidates = known
    .map((vector, at) => ({ text: documents[at], similarity: cosine(wanted, vector) }))
    .sort((a, b) => b.similarity - a.similarity)
    .slice(0, Number(options.candidates))
    .map(({ text }) => text);

  const ranking = await call<{ index: number; score: number }[]>('rerank', {
    query,
    documents: candidates,
    top_n: options.results,
  });
  return ranking.map(({ index, score }) => ({ text: candidates[index], score }));
}) satisfies Pipeline<{ query?: unknown } | null>;
