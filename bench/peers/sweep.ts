// A peer's best setting for each row: the recorded one, or with --resweep the best of a new search.
import { isDeepStrictEqual } from 'node:util';

async function search({ journal }, pool, server, rows) {
  const best = {};
  for (const setting of server.settings(rows[0].work.model)) {
    for (const row of rows) {
      const trial = await pool.use(server, setting, row.work, (instance) =>
        row.measure(instance, { leadMs: 2 * row.leadMs, ms: row.ms }),
      );
      journal.add(`sweep ${row.name}`, server, { ...trial, setting });
      const score = row.isLatency ? 1 / trial.value : trial.value;
      if (!(best[row.name]?.score >= score)) best[row.name] = { setting, score };
    }
  }
  return Object.fromEntries(rows.map(({ name }) => [name, best[name].setting]));
}

/** The setting by row name. */
export async function bestSettings(run, pool, server, rows) {
  const settings = server.settings(rows[0].work.model);
  if (settings.length === 1) return Object.fromEntries(rows.map(({ name }) => [name, settings[0]]));
  if (!run.plan.resweep) return Object.fromEntries(rows.map(({ name }) => [name, server.recorded[name]]));

  const best = await search(run, pool, server, rows);
  const isChosen = (setting) => Object.values(best).some((chosen) => isDeepStrictEqual(chosen, setting));
  for (const setting of settings) if (!isChosen(setting)) await pool.stop(server, setting);
  return best;
}
