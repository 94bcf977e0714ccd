// Which models a configuration offers now: those it names, and those in its models folder.
import { readdirSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Config } from '../../src/core/config/config.ts';
import { type ModelSettings, modelSettings } from '../../src/core/config/models.ts';
import { nameOfSource } from '../../src/core/config/source-name.ts';
import { messageOf, SetupError } from '../../src/core/errors.ts';
import { PYTHON_MODULE } from '../models/sources/layout.ts';

const isFolder = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
const isGraph = (name: string) => /\.onnx$/i.test(name);

function sourcesIn(folder: string): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => !/^[._]|^lost\+found$/.test(name))
      .map((name) => join(folder, name))
      .filter((path) => isGraph(path) || isFolder(path));
  } catch (error) {
    throw new SetupError(`Cannot read models_dir: ${messageOf(error)}.`);
  }
}

/** A named model takes the place of the folder's model with the same name or source. */
export function listModels({ models, models_dir }: Config): Map<string, ModelSettings> {
  const named = new Set(Object.values(models).map(({ source }) => source));
  const found = new Map<string, ModelSettings>();
  for (const source of models_dir ? sourcesIn(models_dir) : []) {
    const name = nameOfSource(source);
    if (named.has(source) || Object.hasOwn(models, name)) continue;
    const other = found.get(name)?.source;
    if (other) throw new SetupError(`${other} and ${basename(source)} would both be "${name}". Rename one.`);
    found.set(name, modelSettings.parse({ source }));
  }
  return new Map([...Object.entries(models), ...found]);
}

/**
 * A folder of numbered folders stands for its highest number. Links are resolved, so that a version
 * keeps its own files after a link such as `current` has moved on.
 */
export function currentSource(source: string): string {
  if (source.startsWith('hf:') || !isFolder(source)) return source;
  const names = readdirSync(source);
  const isModelItself = names.some((name) => isGraph(name) || name === PYTHON_MODULE);
  const numbered = names.filter((name) => /^\d+$/.test(name) && isFolder(join(source, name)));
  const [highest = '.'] = isModelItself ? [] : numbered.sort((a, b) => Number(b) - Number(a));
  return realpathSync(join(source, highest));
}
