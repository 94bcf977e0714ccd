// The run itself, which main.ts starts in a namespace with no network. Its argument is the plan, as JSON.
import { cleanUp } from '../../test/support/processes.ts';
import { latencyChart } from './chart.ts';
import { contest } from './contests.ts';
import { Journal } from './journal.ts';
import { lifecycle } from './lifecycle.ts';
import { assertIsolated } from './namespace.ts';
import { polled } from './polled.ts';
import { SERVERS, SLUICE_QUEUED } from './servers.ts';
import { tables } from './tables.ts';

assertIsolated();
const plan = JSON.parse(process.argv[2]);
const journal = new Journal(plan);
const run = { plan, journal };
const servers = SERVERS.filter(({ id }) => plan.servers.includes(id));
const ours = servers.filter(({ isPeer }) => !isPeer);

let isPass = false;
try {
  await contest(run, servers, ['mixed', 'short']);
  await contest(run, servers, ['int8']);
  await contest(run, servers, ['tiny', 'lone']);
  await contest(run, ours, ['slow']);
  await contest(run, ours, ['resnet']);
  await polled(run, servers);
  await lifecycle(
    run,
    servers.filter((server) => server !== SLUICE_QUEUED),
  );
} finally {
  const { markdown, held } = tables(journal);
  isPass = held;
  journal.write('tables.md', markdown);
  if (plan.rows.includes('rate')) journal.write('latency.svg', latencyChart(journal, servers));
  console.log(`\n${markdown}\nSaved in ${plan.out}`);
  await cleanUp();
}
process.exit(isPass ? 0 : 1);
