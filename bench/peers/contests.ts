// The rows in which servers take turns at the same load.
import { range } from '../../test/support/loops.ts';
import { bareRate, bestBatch } from '../bare.ts';
import { inTurn } from './journal.ts';
import { climbLadder } from './ladder.ts';
import { loneLatency, throughput } from './measure.ts';
import { Pool } from './pool.ts';
import { SLUICE } from './servers.ts';
import { bestSettings } from './sweep.ts';
import { IMAGE_SHAPE, loadWork, SHORT_TOKENS } from './work.ts';

export const BARE = { id: 'bare', name: 'Bare loop' };
export const COLD = { id: 'cold', name: 'Sluice, just started' };

/** Before the first round of a peer that the sweep has not warmed. */
const PEER_WARM_UP_MS = 2500;

/** `warmUpMs` is Sluice's: V8 takes some ten thousand requests to compile it, where Python compiles nothing. */
const ROWS = {
  mixed: { kind: 'mixed', warmUpMs: 40_000, leadMs: 500, ms: 3000 },
  short: {
    kind: 'short',
    warmUpMs: 10_000,
    leadMs: 400,
    ms: 3000,
    bare: { shape: [SHORT_TOKENS], sizes: [8, 16, 32, 64] },
  },
  tiny: { kind: 'tiny', warmUpMs: 10_000, leadMs: 300, ms: 2000 },
  lone: { kind: 'tiny', warmUpMs: 10_000, leadMs: 100, ms: 600, isLatency: true },
  // A few dozen answers a second need a longer count, and a shorter queue to drain.
  resnet: {
    kind: 'resnet',
    warmUpMs: 30_000,
    leadMs: 1000,
    ms: 4000,
    callers: 16,
    bare: { shape: IMAGE_SHAPE, sizes: [1, 4] },
  },
};

async function prepare(plan, name) {
  const { kind, leadMs, ms, callers, ...row } = ROWS[name];
  const work = await loadWork(plan, kind);
  const load = row.isLatency ? loneLatency : throughput;
  const measure = (instance, spans) => load(instance, work, { ...spans, callers });
  return { ...row, name, work, measure, leadMs: leadMs * plan.scale, ms: ms * plan.scale };
}

/** Records what a fresh server does, so that the warm-up hides nothing. */
async function warmUp({ plan, journal }, row, instance, isNew) {
  const spans = { leadMs: row.leadMs, ms: row.ms };
  if (isNew) journal.add(row.name, COLD, await row.measure(instance, spans));
  await row.measure(instance, { ...spans, ms: row.warmUpMs * plan.scale });
}

async function playRounds(run, row, servers, turn) {
  const { plan, journal } = run;
  await journal.forEach(servers.includes(SLUICE) ? [SLUICE] : [], (server) =>
    turn(server, row, (instance, isNew) => warmUp(run, row, instance, isNew)),
  );
  const { graph } = plan.models[row.work.model];
  const batch = row.bare && (await bestBatch(graph, row.bare.shape, row.bare.sizes, 700 * plan.scale));
  for (const round of range(plan.rounds)) {
    if (batch)
      journal.add(row.name, BARE, {
        value: await bareRate(graph, [batch, ...row.bare.shape], row.ms),
        batch,
      });
    await journal.forEach(inTurn(servers, round), (server) =>
      turn(server, row, async (instance, isNew, setting) => {
        const leadMs = row.leadMs + (isNew ? PEER_WARM_UP_MS * plan.scale : 0);
        journal.add(row.name, server, { ...(await row.measure(instance, { leadMs, ms: row.ms })), setting });
      }),
    );
  }
}

/** Runs those of `names` that were asked for. They share a model, and so their servers. */
export async function contest(run, servers, names) {
  const { plan, journal } = run;
  // The arrival rates are shares of the throughput on mixed text.
  const isAsked = (name) => plan.rows.includes(name) || (name === 'mixed' && plan.rows.includes('rate'));
  const rows = [];
  for (const name of names.filter(isAsked)) rows.push(await prepare(plan, name));
  if (rows.length === 0 || servers.length === 0) return;

  const pool = new Pool(plan);
  const best = {};
  await journal.forEach(servers, async (server) => {
    best[server.id] = await bestSettings(run, pool, server, rows);
  });
  function turn(server, row, measure) {
    const setting = best[server.id][row.name];
    return pool.use(server, setting, row.work, (instance, isNew) => measure(instance, isNew, setting));
  }
  for (const row of rows) {
    await playRounds(run, row, servers, turn);
    if (row.name === 'mixed' && plan.rows.includes('rate')) await climbLadder(run, row, servers, turn);
  }
  await pool.close();
}
