import { execFile } from 'node:child_process';
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { folderWith } from '../support/processes.ts';

/** A PATH on which every program can be found but `hidden`. */
export function pathWithout(hidden) {
  const links = folderWith();
  const seen = new Set(hidden);
  for (const folder of process.env.PATH.split(delimiter).filter(existsSync)) {
    for (const name of readdirSync(folder).filter((name) => !seen.has(name))) {
      seen.add(name);
      symlinkSync(resolve(folder, name), join(links, name));
    }
  }
  return links;
}

/** Pastes the curl line that a server printed into a shell, and parses the reply. */
export async function printedCurl(sluice, timeoutMs) {
  const [line] = await sluice.until(() => /curl .*\n/.exec(sluice.output()), 'a curl line', timeoutMs);
  const { stdout } = await promisify(execFile)('sh', ['-c', line]);
  return JSON.parse(stdout);
}
