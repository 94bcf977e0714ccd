// The JSON files that describe a model, such as config.json, looked up through `ResolvedModel.folders`.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { messageOf, SetupError } from '../../src/core/errors.ts';

export function findModelFile(folders: readonly string[], name: string): string | undefined {
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Undefined if no folder has the file. A file that is there must be sound. */
export async function readModelJson<T>(
  folders: readonly string[],
  name: string,
  schema: z.ZodType<T>,
): Promise<T | undefined> {
  const path = findModelFile(folders, name);
  if (!path) return undefined;
  try {
    return schema.parse(JSON.parse(await readFile(path, 'utf8')));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new SetupError(`Cannot use ${path}: ${cause.replace(/\s+/g, ' ')}. Mend or replace the file.`);
  }
}
