// What the whole path costs against onnxruntime alone, on the same cores, with the load generator on them too.
import { MINILM, resolved } from '../../test/support/hub.ts';
import { range } from '../../test/support/loops.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { bareRate, bestBatch } from '../bare.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, percentile, rate } from '../load.ts';
import { report } from '../report.ts';

const words =
  'water river stone field light north house green early small bridge over under long road home'.split(' ');
/** Fourteen words of one token each, and two special tokens. */
const textOf = (n) =>
  range(14)
    .map((place) => words[(n * (place + 3) + (n >> 4) * place) % words.length])
    .join(' ');

export default async function run() {
  const { path } = await resolved({ source: MINILM });
  const batch = await bestBatch(path, [16], [8, 16, 32, 64]);
  const sluice = await startSluice('serve', { config: { models: { embed: { source: MINILM } } } });
  const requests = range(256).map((n) => requestBytes('POST', '/predictions/embed', { text: textOf(n) }));
  const tokens = (await sluice.create('embed', { text: textOf(1) }, { prefer: 'wait' })).body.metrics
    .input_token_count;
  const load = (ms) => closedLoop({ port: sluice.port, request: (n) => requests[n % 256], callers: 64, ms });
  // V8 goes on compiling for the first ten thousand requests or so, on the same cores.
  await load(30_000);

  const rounds = [];
  for (const _ of range(3))
    rounds.push([await bareRate(path, [batch, tokens], 4000), rate(await load(7000), 1000, 7000)]);
  const [bare, served] = [0, 1].map((side) =>
    percentile(
      rounds.map((round) => round[side]),
      0.5,
    ),
  );
  return report([
    [`Bare loop, MiniLM, ${tokens} tokens, batch ${batch}, a second`, bare],
    ['Sluice, 64 callers, a second', served],
    ['Sluice, % of the bare loop', (100 * served) / bare, '80% or more', served >= 0.8 * bare],
  ]);
}
