// Sluice beside other model servers: installs them, then runs compare.ts with no network.
import { join, resolve } from 'node:path';
import { folderWith } from '../../test/support/processes.ts';
import { cache, here, install } from './install.ts';
import { launchIsolated, namespaceProblem } from './namespace.ts';
import { readOptions, USAGE } from './options.ts';

function refuse(message) {
  console.error(message);
  return false;
}

export default async function run() {
  let options;
  try {
    options = readOptions(process.argv.slice(2));
  } catch (error) {
    return refuse(`${error.message}\n${USAGE}`);
  }
  const problem = namespaceProblem();
  if (problem) return refuse(problem);

  const out = resolve(options.out ?? join(cache, 'results'));
  const plan = JSON.stringify({ ...options, out, ...(await install(options.rows)) });
  const { exited } = launchIsolated([process.execPath, '--import', 'tsx', here('compare.ts'), plan], {
    stdio: ['ignore', 'inherit', 'inherit'],
    env: { TMPDIR: folderWith(), HF_HUB_OFFLINE: '1', ORT_DISABLE_TELEMETRY: '1' },
  });
  return (await exited) === 0;
}
