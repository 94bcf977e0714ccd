// The rows in which servers take turns at the same load.
import { inParallel, range } from '../../test/support/loops.ts';
import { bareRate, bestBatch } from '../bare.ts';
import { agreement } from './agreement.ts';
import { inTurn } from './journal.ts';
import { climbLadder } from './ladder.ts';
import { loneLatency, throughput } from './measure.ts';
import { Pool } from './pool.ts';
import { SLUICE } from './servers.ts';
import { bestSettings } from './sweep.ts';
import { IMAGE_SHAPE, loadWork, SHORT_TOKENS } from './work.ts';

export const BARE = { id: 'bare', name: 'Bare loop' };
export const COLD = { id: 'cold', name: 'Sluice, just started' };

/** Peers spend much of their start waiting, so a few start side by side. */
const STARTS_AT_ONCE = 3;

/** Every server gets `warmUpMs` of the row's load before its first round. */
const ROWS = {
  mixed: { kind: 'mixed', warmUpMs: 8000, leadMs: 500, ms: 3000 },
  short: {
    kind: 'short',
    warmUpMs: 4000,
    leadMs: 400,
    ms: 3000,
    bare: { shape: [SHORT_TOKENS], sizes: [8, 16, 32] },
  },
  int8: { kind: 'int8', warmUpMs: 8000, leadMs: 400, ms: 2500 },
  tiny: { kind: 'tiny', warmUpMs: 4000, leadMs: 300, ms: 2000 },
  lone: { kind: 'tiny', warmUpMs: 1000, leadMs: 100, ms: 600, isLatency: true },
  slow: { kind: 'slow', warmUpMs: 4000, leadMs: 500, ms: 3000, bare: { shape: [1], sizes: [1, 4] } },
  // A few dozen answers a second need a longer count, and a shorter queue to drain.
  resnet: {
    kind: 'resnet',
    warmUpMs: 10_000,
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

/** Also records what a fresh Sluice does, so that the warm-up hides nothing. */
async function warmUp({ plan, journal }, row, instance) {
  const spanMs = (row.warmUpMs * plan.scale) / 2;
  const early = await row.measure(instance, { leadMs: row.leadMs, ms: spanMs - row.leadMs });
  if (instance.server === SLUICE && row.isFirst) journal.add(row.name, COLD, early);
  await row.measure(instance, { leadMs: row.leadMs, ms: spanMs - row.leadMs });
}

async function playRounds(run, row, servers, turn) {
  const { plan, journal } = run;
  const { graph } = plan.models[row.work.model];
  const batch = row.bare && (await bestBatch(graph, row.bare.shape, row.bare.sizes, 700 * plan.scale));
  for (const round of range(plan.rounds)) {
    if (batch)
      journal.add(row.name, BARE, {
        value: await bareRate(graph, [batch, ...row.bare.shape], row.ms),
        batch,
      });
    await journal.forEach(inTurn(servers, round), (server) =>
      turn(server, row, async (instance, setting) => {
        if (round === 0) await warmUp(run, row, instance);
        const spans = { leadMs: row.leadMs, ms: row.ms };
        journal.add(row.name, server, { ...(await row.measure(instance, spans)), setting });
      }),
    );
  }
}

function recordAgreement({ journal }, row, servers, turn) {
  return journal.forEach(servers, (server) =>
    turn(server, row, async (instance) => {
      const cosines = await agreement(instance, row.work);
      for (const [name, value] of Object.entries(cosines)) journal.add(name, server, { value });
    }),
  );
}

/** Runs those of `names` that were asked for. They share a model, and so their servers. */
export async function contest(run, servers, names) {
  const { plan, journal } = run;
  // The arrival rates are shares of the throughput on mixed text.
  const isAsked = (name) => plan.rows.includes(name) || (name === 'mixed' && plan.rows.includes('rate'));
  const rows = [];
  for (const name of names.filter(isAsked))
    rows.push({ ...(await prepare(plan, name)), isFirst: rows.length === 0 });
  if (rows.length === 0 || servers.length === 0) return;

  const pool = new Pool(plan);
  const best = {};
  await journal.forEach(servers, async (server) => {
    best[server.id] = await bestSettings(run, pool, server, rows);
  });
  const startAll = (server) =>
    journal.forEach([server], async () => {
      for (const row of rows) await pool.add(server, best[server.id][row.name], row.work);
    });
  for (const server of servers.filter(({ startsAlone }) => startsAlone)) await startAll(server);
  const others = servers.filter(({ startsAlone }) => !startsAlone);
  await inParallel(others.length, STARTS_AT_ONCE, (index) => startAll(others[index]));

  function turn(server, row, measure) {
    const setting = best[server.id][row.name];
    return pool.use(server, setting, row.work, (instance) => measure(instance, setting));
  }
  for (const row of rows) {
    await playRounds(run, row, servers, turn);
    if (row.name === 'mixed' && plan.rows.includes('rate')) await climbLadder(run, row, servers, turn);
    if (row.name === 'int8') await recordAgreement(run, row, servers, turn);
  }
  await pool.close();
}
