import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../test/support/loops.ts';
import { launch, root } from '../test/support/processes.ts';

function usableCores() {
  const [, list] = /Cpus_allowed_list:\s*(\S+)/.exec(readFileSync('/proc/self/status', 'utf8'));
  return list.split(',').flatMap((span) => {
    const [first, last = first] = span.split('-').map(Number);
    return range(last - first + 1).map((offset) => first + offset);
  });
}

/** Rows a second of one pinned bare loop on each core, at one batch shape. */
export async function bareRate(graph, shape, ms) {
  const args = [
    process.execPath,
    join(root, 'bench/bare-loop.mjs'),
    graph,
    JSON.stringify(shape),
    String(ms),
  ];
  const loops = usableCores().map((core) =>
    launch('taskset', ['-c', String(core), ...args], { stdio: 'pipe' }),
  );
  await Promise.all(loops.map((loop) => loop.until(() => loop.output().includes('ready'))));
  for (const { child } of loops) child.stdin.write('\n');
  await Promise.all(loops.map(({ exited }) => exited));
  return loops.reduce((sum, loop) => sum + Number(loop.output().trim().split('\n').at(-1)), 0);
}

/** The batch size at which the bare loop is quickest. */
export async function bestBatch(graph, rowShape, sizes, ms = 1500) {
  const rates = [];
  for (const size of sizes) rates.push(await bareRate(graph, [size, ...rowShape], ms));
  return sizes[rates.indexOf(Math.max(...rates))];
}
