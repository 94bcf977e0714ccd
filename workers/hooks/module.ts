// Loads a handler from JavaScript or TypeScript, on any Node, and writes nothing to disk.
import { SourceMap } from 'node:module';
import { dirname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import type { Handler } from '../../types/handler.d.ts';
import type { Compiled } from './protocol.ts';

/** A process holds one handler. */
let sourceMap: SourceMap | undefined;

/** Packages load from where they are installed, since many need their own files or native code. */
const packagesInPlace: Plugin = {
  name: 'packages-in-place',
  setup(build) {
    build.onResolve({ filter: /^[^./]/ }, async ({ path, kind, resolveDir, pluginData }) => {
      if (pluginData) return undefined;
      const found = await build.resolve(path, { kind, resolveDir, pluginData: 'resolving' });
      if (!found.path.includes('/node_modules/')) return undefined;
      return { path: kind === 'require-call' ? found.path : pathToFileURL(found.path).href, external: true };
    });
  },
};

export async function compile(path: string): Promise<Compiled> {
  const esbuild = await import('esbuild');
  const [url, file, folder] = [pathToFileURL(path).href, path, dirname(path)].map((text) =>
    JSON.stringify(text),
  );
  try {
    const { outputFiles } = await esbuild.build({
      entryPoints: [path],
      absWorkingDir: dirname(path),
      bundle: true,
      write: false,
      platform: 'node',
      format: 'esm',
      target: `node${process.versions.node}`,
      // As Node resolves packages, without the additions of bundlers.
      mainFields: ['main'],
      conditions: [],
      plugins: [packagesInPlace],
      banner: { js: `const require = (await import('node:module')).createRequire(${url});` },
      define: {
        'import.meta.url': `${url}`,
        'import.meta.filename': `${file}`,
        'import.meta.dirname': `${folder}`,
        __filename: `${file}`,
        __dirname: `${folder}`,
      },
      outfile: 'compiled.js',
      sourcemap: 'external',
      sourcesContent: false,
      sourceRoot: dirname(path),
      logLevel: 'silent',
    });
    const textOf = (ending: string) => outputFiles.find((file) => file.path.endsWith(ending))?.text ?? '';
    return { script: textOf('.js'), map: textOf('.js.map') };
  } finally {
    await esbuild.stop();
  }
}

export function importCompiled({ script, map }: Compiled): Promise<{ default?: unknown }> {
  sourceMap = new SourceMap(JSON.parse(map));
  const named = Buffer.from(`${script}//# sourceURL=compiled-handler\n`);
  return import(`data:text/javascript;base64,${named.toString('base64')}`);
}

export async function importHandler(compiled: Compiled): Promise<Handler<unknown>> {
  const module = await importCompiled(compiled);
  const handler = (module.default ?? module) as Handler<unknown>;
  if (typeof handler.prepare === 'function' && typeof handler.finish === 'function') return handler;
  throw new Error('the module must export default { prepare, finish }, as docs/custom-code.md describes.');
}

/** Makes a stack or a message name the author's own files and lines, which Node does not do for a data URL. */
export function inAuthorsTerms(text: string): string {
  return text
    .replace(/data:text\/javascript;base64,[\w+/=]+/g, 'compiled-handler')
    .replace(/compiled-handler:(\d+):(\d+)/g, (place, line, column) => {
      const entry = sourceMap?.findEntry(line - 1, column - 1);
      if (!entry || !('originalSource' in entry)) return place;
      const file = resolve(sourceMap?.payload.sourceRoot ?? '', entry.originalSource);
      return `${file}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
    });
}
