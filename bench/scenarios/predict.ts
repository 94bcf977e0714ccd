// `sluice predict` on 100,000 rows: its memory, and whether an interrupted run ends with the same bytes.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { plus } from '../../test/support/graphs.ts';
import { range } from '../../test/support/loops.ts';
import { folderWith, isAlive } from '../../test/support/processes.ts';
import { runSluice, startSluice } from '../../test/support/sluice.ts';
import { memoryOf } from '../../workers/process/memory.ts';
import { report } from '../report.ts';

const ROWS = Number(process.env.ROWS ?? 100_000);
const WIDTH = 16;
/** Far below what the rows would take if they were all held, which is why the run's heap is capped at it. */
const HEAP_MIB = 64;

const valuesOf = (row) => range(WIDTH).map((column) => row + column / 4);

export default async function run() {
  const sluice = await startSluice('serve', { graphs: { plus: plus(1) }, config: { slices: { count: 1 } } });
  const header = range(WIDTH).map((column) => `x${column}`);
  const cwd = folderWith({ 'in.csv': [header, ...range(ROWS).map(valuesOf)].join('\n') });
  const env = { SLUICE_URL: sluice.url, NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}` };
  const start = (output) => runSluice(['predict', 'plus', 'in.csv', '-o', output], { cwd, env });
  const sizeOf = (output) => (existsSync(join(cwd, output)) ? statSync(join(cwd, output)).size : 0);

  const startedAt = performance.now();
  const whole = await start('whole.jsonl');
  const samples = [];
  for (; isAlive(whole.pid); await delay(50)) samples.push([sizeOf('whole.jsonl'), memoryOf(whole.pid).peak]);
  const seconds = (performance.now() - startedAt) / 1000;
  if ((await whole.exited) !== 0) throw new Error(whole.output());
  const bytes = sizeOf('whole.jsonl');
  const peakMiBBy = (share) =>
    Math.max(...samples.filter(([size]) => size <= share * bytes).map(([, peak]) => peak)) / 2 ** 20;

  for (const [share, signal] of [
    [0.3, 'SIGINT'],
    [0.6, 'SIGKILL'],
  ]) {
    const part = await start('resumed.jsonl');
    await part.until(() => sizeOf('resumed.jsonl') > share * bytes, `${share} of the output`, 600_000);
    part.child.kill(signal);
    await part.exited;
  }
  const code = await (await start('resumed.jsonl')).exited;

  const [expected, resumed] = ['whole', 'resumed'].map((name) =>
    readFileSync(join(cwd, `${name}.jsonl`), 'utf8'),
  );
  const isRight = (line, row) => String(JSON.parse(line).output.y) === String(valuesOf(row + 1));
  const right = expected.trimEnd().split('\n').filter(isRight).length;
  const [early, late] = [peakMiBBy(0.25), peakMiBBy(1)];
  const isSame = code === 0 && resumed === expected;
  return report([
    ['Rows right and in order', right, `all ${ROWS}`, right === ROWS],
    ['Rows a second', ROWS / seconds],
    ['Peak memory after a quarter of the rows, MiB', early],
    ['Peak memory at the end, MiB', late, 'within 15% of that', late <= 1.15 * early],
    ['Output after SIGINT, kill -9 and resuming', isSame ? 'same' : 'differs', 'the same bytes', isSame],
  ]);
}
