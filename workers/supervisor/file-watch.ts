// Notices a model's files being overwritten. The next engine would load them anyway, so they must
// get a version of their own. It polls, since network and container mounts often send no events.
import { stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { limits } from '../../src/core/limits.ts';
import type { ResolvedModel } from '../../src/core/resolved-model.ts';
import { externalDataOf } from '../models/sources/external-data.ts';
import { SIDE_FILES } from '../models/sources/layout.ts';

function filesOf({ path, runtime, task, folders, settings }: ResolvedModel): string[] {
  const weights = runtime === 'onnx' ? externalDataOf(path).map((name) => join(dirname(path), name)) : [];
  const sideFiles = folders.flatMap((folder) => SIDE_FILES.map((name) => join(folder, name)));
  return [
    path,
    ...weights,
    ...(task === 'tensor' ? [] : sideFiles),
    ...(settings.handler ? [settings.handler] : []),
  ];
}

/** One for each file; "" where it is missing. */
function stampsOf(files: string[]): Promise<string[]> {
  const stampOf = (file: string) =>
    stat(file).then(
      ({ ino, size, mtimeMs }) => `${ino} ${size} ${mtimeMs}`,
      () => '',
    );
  return Promise.all(files.map(stampOf));
}

/** Resolves once the files have changed and then stayed still for a tick. Rejects when aborted. */
export async function filesChanged(model: ResolvedModel, signal: AbortSignal): Promise<void> {
  const files = filesOf(model);
  const original = (await stampsOf(files)).join();
  for (let previous = original; ; ) {
    await delay(limits.tickMs, undefined, { signal });
    const stamps = await stampsOf(files);
    const current = stamps.join();
    const hasMainFile = stamps[0] !== '';
    if (hasMainFile && current !== original && current === previous) return;
    previous = current;
  }
}
