// Checks the import directions of docs/architecture.md, and that only entry points read the environment.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const layers = {
  'src/core': { ours: [], refused: /^(node:|ioredis|bullmq|hono)/ },
  'src/queue': { ours: ['src/core'] },
  'src/gateway': { ours: ['src/core', 'package.json'], refused: /^(node:|ioredis|bullmq)/ },
  'src/entry': { ours: ['src/core', 'src/queue', 'src/gateway'], refused: /^(ioredis|bullmq)/ },
  'src/cli': { ours: ['src', 'package.json', 'workers/supervisor', 'workers/shared'], refused: /^bullmq/ },
  workers: { ours: ['src/core', 'src/queue', 'types'], refused: /^(ioredis|bullmq)/ },
};
const entryPoint = /(^src\/entry\/|\/main\.ts$)/;

function problemsIn(file, layer, { ours, refused }) {
  const source = readFileSync(file, 'utf8');
  const problems = [];
  for (const [, specifier] of source.matchAll(/(?:\bfrom|^import|\bimport\()\s*'([^'\s]+)'/gm)) {
    const allowed = specifier.startsWith('.')
      ? [layer, ...ours].some((folder) => `${join(dirname(file), specifier)}/`.startsWith(`${folder}/`))
      : !refused?.test(specifier);
    if (!allowed) problems.push(`${file}: ${layer} may not import ${specifier}`);
  }
  if (source.includes('process.env') && !entryPoint.test(file)) {
    problems.push(`${file}: only entry points read the environment`);
  }
  return problems;
}

const problems = Object.entries(layers).flatMap(([layer, rule]) =>
  readdirSync(layer, { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => problemsIn(join(layer, file), layer, rule)),
);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
