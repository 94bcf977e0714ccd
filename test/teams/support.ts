import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'smol-toml';

/** Replaces the `[keys]` in the settings file of each of these processes. */
export function writeKeys(processes, keys) {
  for (const { folder } of processes) {
    const file = join(folder, 'sluice.toml');
    writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), keys }));
  }
}

export const reload = async (admin) => (await admin.post('/v1/admin/reload', {}, { prefer: 'wait' })).body;
