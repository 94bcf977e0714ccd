// The highest arrival rate at which p99 stays within the limit, on one ladder of rates for every server.
import { range } from '../../test/support/loops.ts';
import { inTurn } from './journal.ts';
import { arrivals, median } from './measure.ts';

export const P99_MS_MAX = 250;
/** Shares of the best throughput that any server showed. */
const RUNGS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1];
const RUNG_MS = 2000;

/** The highest rung that holds, or -1: up from `first` by `stride` until one fails, then down by one. */
async function highestRung(holds, first, stride) {
  let [held, failed] = [-1, first];
  while (failed < RUNGS.length && (await holds(failed))) [held, failed] = [failed, failed + stride];
  for (let rung = Math.min(failed, RUNGS.length) - 1; rung > held; rung--) if (await holds(rung)) return rung;
  return held;
}

export async function climbLadder({ plan, journal }, mixed, servers, turn) {
  const throughputs = servers.map(({ id }) => median(journal.of('mixed', id).map(({ value }) => value)) ?? 0);
  const rates = RUNGS.map((share) => Math.ceil(share * Math.max(...throughputs, 1)));
  const reached = {};
  for (const round of range(plan.rounds)) {
    await journal.forEach(inTurn(servers, round), (server) =>
      turn(server, mixed, async (instance, setting) => {
        async function holds(rung) {
          const perSecond = rates[rung];
          const load = { perSecond, ms: RUNG_MS * plan.scale, seed: round + 1 };
          const { p99, ...rest } = await arrivals(instance, mixed.work, load);
          journal.add('latency', server, { value: p99, perSecond, ...rest });
          return p99 < P99_MS_MAX;
        }
        // The first round draws the whole curve, and later ones only retry its end.
        const [first, stride] = round === 0 ? [2, 2] : [Math.max(0, reached[server.id]), 1];
        reached[server.id] = await highestRung(holds, first, stride);
        journal.add('rate', server, { value: rates[reached[server.id]] ?? 0, setting });
      }),
    );
  }
}
