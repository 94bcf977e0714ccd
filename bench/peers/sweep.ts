// Finds a peer's best setting for each row, and remembers it for later runs.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { cache, digest, here, requirements } from './install.ts';

const sources = readdirSync(here('python'))
  .filter((name) => name.endsWith('.py'))
  .map((name) => readFileSync(here(`python/${name}`), 'utf8'));
const path = join(cache, `sweep-${digest(requirements, sources, cpus()[0].model)}.json`);
const remembered = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : {};

/** The best setting by row name. Servers on those settings are left in the pool, warm. */
export async function bestSettings({ plan, journal }, pool, server, rows) {
  const settings = server.settings(rows[0].work.model);
  const keyOf = (row) => JSON.stringify([server.id, row.name, settings]);
  const best = {};
  for (const row of rows) {
    const earlier = plan.resweep ? undefined : remembered[keyOf(row)];
    if (settings.length === 1) best[row.name] = { setting: settings[0] };
    // A quick sweep is too rough to stand in for a longer one.
    else if (earlier?.scale >= plan.scale) best[row.name] = earlier;
  }

  const open = rows.filter((row) => !best[row.name]);
  for (const setting of open.length > 0 ? settings : []) {
    for (const row of open) {
      const trial = await pool.use(server, setting, row.work, (instance, isNew) =>
        row.measure(instance, { leadMs: isNew ? 2 * row.leadMs : row.leadMs, ms: row.ms / 2 }),
      );
      journal.add(`sweep ${row.name}`, server, { ...trial, setting });
      const score = row.isLatency ? 1 / trial.value : trial.value;
      if (!(best[row.name]?.score >= score)) best[row.name] = { setting, score, scale: plan.scale };
    }
  }
  for (const row of open) remembered[keyOf(row)] = best[row.name];
  if (open.length > 0) writeFileSync(path, JSON.stringify(remembered, null, 1));

  const chosen = Object.values(best).map(({ setting }) => JSON.stringify(setting));
  for (const setting of settings)
    if (!chosen.includes(JSON.stringify(setting))) await pool.stop(server, setting);
  return Object.fromEntries(rows.map(({ name }) => [name, best[name].setting]));
}
