// A model that a server runs: one with a `command`, or a .gguf file, which is short for llama.cpp's.
import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import type { ModelSettings } from '../../../src/core/config/models.ts';
import { SetupError } from '../../../src/core/errors.ts';
import type { ResolvedModel } from '../../../src/core/resolved-model.ts';
import { hashFile, sizeOf } from './files.ts';
import { ggufShardsOf, isGguf } from './layout.ts';
import type { Located, ResolveOptions } from './source.ts';
import { readStamp } from './stamps.ts';
import { versionOf } from './version.ts';

/** By their endings, since a command also names files that it writes, such as a log. */
const WEIGHTS = /\.(gguf|safetensors|onnx|bin|pth?)$/i;
const CODE = /\.(py|[cm]?js|ts|sh|jinja)$/i;

const SERVERS_ONLY = ['ready', 'concurrency', 'endpoint'] as const;
const NOT_FOR_SERVERS = [
  'task',
  'handler',
  'precision',
  'features',
  'ignore_config',
  'pooling',
  'normalize',
  'max_tokens',
  'top_k',
] as const;

const GET_LLAMA =
  'Install llama.cpp, with `brew install llama.cpp` or `conda install -c conda-forge llama.cpp`, and put llama-server on the PATH.';

const isFile = (path: string) => existsSync(path) && statSync(path).isFile();

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return isFile(path);
  } catch {
    return false;
  }
}

function findProgram(name: string, folder: string, { environment }: ResolveOptions): string {
  const places = name.includes('/') ? [''] : (environment.PATH ?? '').split(delimiter);
  const program = places.map((place) => resolve(folder, place, name)).find(isProgram);
  if (program) return program;
  const fix = 'Install it, or give its path as the first item of `command`, with each argument as another.';
  throw new SetupError(
    `The program "${name}" was not found, or is not executable. ${basename(name) === 'llama-server' ? GET_LLAMA : fix}`,
  );
}

/** The weights and scripts that a word of a command names, by role. */
function filesNamedBy(word: string, folder: string): [role: string, path: string][] {
  const path = resolve(folder, word.replace(/^--?[\w-]+=/, ''));
  const named = isFile(join(path, 'config.json'))
    ? readdirSync(path)
        .filter((name) => WEIGHTS.test(name) || name === 'config.json')
        .map((name) => join(path, name))
    : ggufShardsOf(path).filter((file) => WEIGHTS.test(file) || CODE.test(file));
  return named.filter(isFile).map((file) => [`${word}:${basename(file)}`, file]);
}

async function checkGguf(path: string): Promise<void> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4)).finally(() => file.close());
  if (buffer.toString() === 'GGUF') return;
  throw new SetupError(
    `${path} is not a GGUF file. Copy or download it again, and check that it is not a Git LFS pointer.`,
  );
}

export function refuseServerSettings(settings: ModelSettings): void {
  const stray = SERVERS_ONLY.find((key) => settings[key] !== undefined);
  if (stray)
    throw new SetupError(`\`${stray}\` is for a model with a \`command\` or a .gguf source. Remove it.`);
}

function refuseOtherSettings(settings: ModelSettings): void {
  const stray =
    NOT_FOR_SERVERS.find((key) => settings[key] !== undefined && settings[key] !== 'text-generation') ??
    (settings.command && settings.file && 'file');
  if (stray) {
    throw new SetupError(
      `\`${stray}\` does not apply to a server. Remove it, or put a default for each request under \`options\`.`,
    );
  }
  if (settings.endpoint && Object.keys(settings.options).length > 0)
    throw new SetupError('With `endpoint`, each input is sent as it came. Remove `options`.');
}

/** Its `path` is the program, which is no part of the version, since hosts' builds differ. */
export function locateCommand({ command = [], source }: ModelSettings, options: ResolveOptions): Located {
  if (!statSync(source, { throwIfNoEntry: false })?.isDirectory()) {
    throw new SetupError(
      `Beside \`command\`, \`source\` is the folder that it runs in, and ${source} is none. Remove \`source\`, and name the model in the command.`,
    );
  }
  return { path: findProgram(command[0] ?? '', source, options), folders: [source], bare: true };
}

export const runsInServer = ({ command }: ModelSettings, { path }: Located): boolean =>
  command !== undefined || isGguf(path);

export async function resolveServer(
  name: string,
  settings: ModelSettings,
  { path, digests: known }: Located,
  options: ResolveOptions,
): Promise<ResolvedModel> {
  refuseOtherSettings(settings);
  const { command, source } = settings;
  const folder = command ? source : dirname(path);
  if (!command) await checkGguf(path);
  if (!command) findProgram('llama-server', folder, options);
  const files = command
    ? command.flatMap((word) => filesNamedBy(word, folder))
    : ggufShardsOf(path).map((shard, index): [string, string] => [`weights:${index}`, shard]);

  const digests: Record<string, string> = {};
  const stamps: Record<string, string> = {};
  for (const [role, file] of files) {
    if (!source.startsWith('hf:')) stamps[file] = await readStamp(file);
    digests[role] = known?.get(file) ?? (await hashFile(file, { signal: options.signal }));
  }
  const fileBytes = files.reduce((sum, [, file]) => sum + (sizeOf(file) ?? 0), 0);
  const model = { name, settings, task: 'custom' } as const;
  const version = await versionOf(model, digests);
  return { ...model, version, runtime: 'server', path, folders: [folder], fileBytes, stamps };
}
