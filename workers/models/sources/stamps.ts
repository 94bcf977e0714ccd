// Tells cheaply whether a file is still the one that was hashed.
import { stat } from 'node:fs/promises';
import type { ResolvedModel } from '../../../src/core/resolved-model.ts';

/** "" where the file is missing. */
export const readStamp = (path: string): Promise<string> =>
  stat(path).then(
    ({ ino, size, mtimeMs }) => `${ino} ${size} ${mtimeMs}`,
    () => '',
  );

/** Of the files that a load reads, those that are not as they were when the version was taken. */
export async function findChangedFiles(
  { stamps = {}, optionalStamps }: ResolvedModel,
  alsoRead: string[] = [],
) {
  const known = { ...optionalStamps, ...stamps };
  const paths = [...new Set([...Object.keys(stamps), ...alsoRead])];
  const current = await Promise.all(paths.map(readStamp));
  return paths.filter((path, index) => current[index] !== known[path]);
}
