// Loads a handler from JavaScript or TypeScript, on any Node, and writes nothing to disk.
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import type { Handler } from '../../types/handler.d.ts';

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

/** One ES module that holds the handler and the files it imports. */
export async function compile(path: string): Promise<string> {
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
      sourcemap: 'inline',
      sourcesContent: false,
      sourceRoot: `${pathToFileURL(dirname(path)).href}/`,
      logLevel: 'silent',
    });
    return outputFiles.map(({ text }) => text).join('');
  } finally {
    await esbuild.stop();
  }
}

export async function importHandler(code: string): Promise<Handler<unknown>> {
  // So that stack traces name the author's own files and lines.
  process.setSourceMapsEnabled(true);
  const module = await import(`data:text/javascript;base64,${Buffer.from(code).toString('base64')}`);
  const handler = module.default ?? module;
  if (typeof handler.prepare === 'function' && typeof handler.finish === 'function') return handler;
  throw new Error('the module must export default { prepare, finish }, as docs/handlers.md describes.');
}

/** Node names the compiled module by its whole text, in errors and where no source line applies. */
export const withoutCode = (text: string): string =>
  text.replace(/data:text\/javascript;base64,[\w+/=]+/g, 'the compiled handler');
