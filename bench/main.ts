// `npm run bench` runs every scenario; `npm run bench -- NAME…` runs those; `-- --peers` compares other servers.
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { cleanUp } from '../test/support/processes.ts';

process.env.ORT_DISABLE_TELEMETRY = '1';

const scenarios = readdirSync(new URL('scenarios', import.meta.url)).map((file) => file.replace(/\.ts$/, ''));
const args = process.argv.slice(2);
const unknown = args.includes('--peers') ? undefined : args.find((name) => !scenarios.includes(name));
if (unknown) {
  console.error(`There is no scenario "${unknown}". Choose from: ${scenarios.join(', ')}, or --peers.`);
  process.exit(2);
}
const modules = args.includes('--peers')
  ? [['peers', './peers/main.ts']]
  : (args.length > 0 ? args : scenarios).map((name) => [name, `./scenarios/${name}.ts`]);

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => cleanUp().then(() => process.exit(130)));

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${availableParallelism()} cores of ${cpus()[0].model}, ${memory}, Node ${process.version}`);
const missed = [];
for (const [name, path] of modules) {
  console.log(`\n== ${name}`);
  try {
    if (!(await (await import(path)).default())) missed.push(name);
  } catch (error) {
    console.error(error);
    missed.push(name);
  } finally {
    await cleanUp();
  }
}
console.log(missed.length > 0 ? `\nTargets missed: ${missed.join(', ')}` : '\nEvery target held.');
process.exit(missed.length > 0 ? 1 : 0);
