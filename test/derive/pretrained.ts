// Real models behind `sluice serve` in float32 and in int8, on prose that no calibration has seen.
import { readFileSync } from 'node:fs';
import { MINILM } from '../support/hub.ts';
import { inParallel, range } from '../support/loops.ts';
import { startSluice } from '../support/sluice.ts';

export const prose = readFileSync(new URL('../../bench/peers/prose.txt', import.meta.url), 'utf8')
  .split('\n')
  .filter((line) => line && !line.startsWith('#'));

const DOCUMENTS = 8;
/** A query is the opening words of one of its documents. */
const searches = range(prose.length / DOCUMENTS).map((n) => {
  const documents = prose.slice(n * DOCUMENTS, (n + 1) * DOCUMENTS);
  return { query: documents[0].split(' ').slice(0, 5).join(' '), documents };
});
const texts = prose.map((text) => ({ text }));

export const workloads = {
  embedding: { source: MINILM, inputs: texts },
  rerank: { source: 'hf:cross-encoder/ms-marco-MiniLM-L6-v2', inputs: searches },
  classification: {
    source: 'hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english',
    inputs: texts,
  },
};

export const serveBoth = ({ source, inputs }) =>
  serveEach(inputs, { float32: { source }, int8: { source, precision: 'int8' } });

/** `answers` sends every input to one of `models`. */
export async function serveEach(inputs, models) {
  const sluice = await startSluice('serve', {
    config: {
      slices: { count: 1, cores_each: 1 },
      server: { max_wait: '5m' },
      models: Object.fromEntries(
        Object.entries(models).map(([name, model]) => [name, { ...model, resident: true }]),
      ),
    },
  });
  async function answers(name, callers = 64) {
    const bodies = [];
    await inParallel(inputs.length, callers, async (n) => {
      const { status, body } = await sluice.predict(name, inputs[n]);
      if (status !== 200) throw new Error(body.detail);
      bodies[n] = body;
    });
    return bodies;
  }
  return { sluice, answers };
}

export const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);
export const cosines = (ours, theirs) =>
  ours.map((a, n) => dot(a, theirs[n]) / Math.sqrt(dot(a, a) * dot(theirs[n], theirs[n])));

/** The share of answers whose first entries have the same `key`. */
export const sameBest = (ours, theirs, key) =>
  mean(ours.map(([best], n) => Number(best[key] === theirs[n][0][key])));

/** The share of pairs of documents that both put in the same order. */
export function sameOrder(ours, theirs) {
  const pairs = ours.flatMap((ranking, n) => {
    const places = ranking.map(({ index }) => theirs[n].findIndex((entry) => entry.index === index));
    return places.flatMap((place, at) => places.slice(at + 1).map((later) => Number(place < later)));
  });
  return mean(pairs);
}
