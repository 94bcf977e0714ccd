// Bundles each process into dist/. Every workers/NAME/main.ts becomes dist/NAME.js.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const entryPoints = { sluice: 'src/cli/main.ts' };
for (const name of readdirSync('workers')) entryPoints[name] = `workers/${name}/main.ts`;

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: Object.fromEntries(Object.entries(entryPoints).filter(([, file]) => existsSync(file))),
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  target: 'node20',
  loader: { '.lua': 'text', '.py': 'text', '.html': 'text', '.css': 'text', '.client.js': 'text' },
  logLevel: 'warning',
});
