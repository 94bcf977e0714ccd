// Keeps each version in the data folder for as long as jobs may need it: a description, so that it can be
// served again after a restart, and copies of a local graph's files, so that they cannot change under it.
import { constants, existsSync } from 'node:fs';
import {
  copyFile,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  rename,
  rm,
  stat,
  utimes,
  writeFile,
} from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { messageOf, SetupError } from '../../src/core/errors.ts';
import { parseJson, stringifyJson } from '../../src/core/json.ts';
import type { Log } from '../../src/core/log.ts';
import type { ResolvedModel } from '../../src/core/resolved-model.ts';
import { makeDataDir } from '../../src/storage/data-dir.ts';
import { findChangedFiles } from '../models/sources/stamps.ts';

const DESCRIPTION = 'version.json';
/** Several workers may share a data folder, so each marks what it uses, and any removes what none has marked. */
const MARK_EVERY_MS = 20_000;
const UNMARKED_MS_MAX = 120_000;

/**
 * The model as it is with its files in `folder`, and the copies that takes. The user's own code stays where it
 * is, with the files around it, since it may find others by their place.
 */
function planCopies(
  model: ResolvedModel,
  folder: string,
): { kept: ResolvedModel; copies: [from: string, to: string][] } {
  const { path, runtime, task, folders, settings, stamps = {} } = model;
  if (runtime !== 'onnx' || !(path in stamps)) return { kept: model, copies: [] };
  const originals = [...new Set([dirname(path), ...folders])];
  const copyOf = (original: string) => join(folder, String(originals.indexOf(original)));
  const copies = Object.keys(stamps).flatMap((file): [string, string][] => {
    const original =
      file !== settings.handler && originals.find((each) => !relative(each, file).startsWith('..'));
    return original ? [[file, join(copyOf(original), relative(original, file))]] : [];
  });
  const copied = new Map(copies);
  const kept = {
    ...model,
    path: copied.get(path) ?? path,
    folders: task === 'custom' ? folders : [...folders.map(copyOf), ...folders],
    stamps: Object.fromEntries(Object.entries(stamps).filter(([file]) => !copied.has(file))),
    origins: Object.fromEntries(originals.map((original) => [copyOf(original), original])),
  };
  return { kept, copies };
}

class ChangedWhileCopied extends SetupError {}

export class VersionStore {
  readonly #root: string;
  #markedAt = Date.now();
  #hasWarned = false;

  constructor(
    readonly dataDir: string,
    readonly log: Log,
  ) {
    this.#root = join(dataDir, 'versions');
  }

  /** Unless `isNeeded`, only a version that is already here is kept. Without room, it is served from its own files. */
  async keep(model: ResolvedModel, isNeeded: boolean): Promise<ResolvedModel> {
    const folder = join(this.#root, model.version);
    if (!isNeeded && !existsSync(folder)) return model;
    const { kept, copies } = planCopies(model, folder);
    try {
      makeDataDir(this.dataDir);
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await this.#write(
        model,
        folder,
        copies.filter(([, to]) => !existsSync(to)),
        kept,
      );
      return kept;
    } catch (error) {
      if (error instanceof ChangedWhileCopied) throw error;
      if (!this.#hasWarned) {
        const loss = 'If its files are replaced, jobs that name the old version may fail.';
        this.log.warn(
          { model: model.name },
          `Cannot keep a copy of "${model.name}": ${messageOf(error)} ${loss}`,
        );
      }
      this.#hasWarned = true;
      return model;
    }
  }

  async find(version: string): Promise<ResolvedModel | undefined> {
    const text = await readFile(join(this.#root, version, DESCRIPTION)).catch(() => undefined);
    return text && (parseJson(text) as unknown as ResolvedModel);
  }

  /** Call it often, with every version in use. */
  async tidy(inUse: string[]): Promise<void> {
    const now = Date.now();
    if (now - this.#markedAt < MARK_EVERY_MS) return;
    this.#markedAt = now;
    for (const name of await readdir(this.#root).catch(() => [])) {
      const folder = join(this.#root, name);
      if (inUse.includes(name)) await utimes(folder, now / 1000, now / 1000);
      else if (now - (await stat(folder)).mtimeMs > UNMARKED_MS_MAX) await rm(folder, { recursive: true });
    }
  }

  /** Each file appears whole or not at all, and only once its original is known not to have changed. */
  async #write(model: ResolvedModel, folder: string, copies: [string, string][], kept: ResolvedModel) {
    const draft = await mkdtemp(join(folder, 'draft-'));
    try {
      for (const [index, [from]] of copies.entries())
        await copyFile(from, join(draft, String(index)), constants.COPYFILE_FICLONE);
      const [changed] = await findChangedFiles(model);
      if (changed)
        throw new ChangedWhileCopied(
          `${changed} changed while it was being read. Sluice will read it again.`,
        );
      for (const [index, [, to]] of copies.entries()) {
        await mkdir(dirname(to), { recursive: true });
        await rename(join(draft, String(index)), to);
      }
      await writeFile(join(draft, DESCRIPTION), stringifyJson(kept));
      await rename(join(draft, DESCRIPTION), join(folder, DESCRIPTION));
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
}
