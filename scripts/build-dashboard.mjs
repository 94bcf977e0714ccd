// Bundles the dashboard for browsers, into dist/dashboard. scripts/build.mjs and Wrangler both run this.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const client = 'src/gateway/dashboard/client';
export const { metafile, outputFiles } = await build({
  metafile: true,
  write: false,
  entryPoints: { 'app.client': `${client}/main.tsx`, index: `${client}/index.html` },
  outdir: 'dist/dashboard',
  bundle: true,
  minify: true,
  format: 'esm',
  jsx: 'automatic',
  jsxImportSource: 'preact',
  loader: { '.html': 'copy' },
  logLevel: 'warning',
});

mkdirSync('dist/dashboard', { recursive: true });
for (const { path, text } of outputFiles) {
  // A gateway that is running reads these files at each request.
  if (!existsSync(path) || readFileSync(path, 'utf8') !== text) writeFileSync(path, text);
}
