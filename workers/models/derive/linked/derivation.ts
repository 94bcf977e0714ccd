// The runtime refuses external weights that a link takes out of the graph's real folder, as those in the hub's
// shared store of blobs do. This writes the graph again with its weights beside it.
import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { externalDataOf } from '../../external-data.ts';
import type { Derivation } from '../derivation.ts';

function hasWeightsElsewhere(graph: string): boolean {
  const allowed = [realpathSync(dirname(graph)), dirname(realpathSync(graph))];
  return externalDataOf(graph)
    .map((location) => join(dirname(graph), location))
    .some(
      (file) => existsSync(file) && !allowed.some((folder) => realpathSync(file).startsWith(`${folder}/`)),
    );
}

export const linked: Derivation = {
  // Where the files lie is no part of a version.
  edition: 0,
  applies: ({ path }) => /\.onnx$/i.test(path) && hasWeightsElsewhere(path),
  dependsOn: () => null,
  async run({ input, output }) {
    const { OnnxFile } = await import('../onnx/file.ts');
    OnnxFile.read(input).write(output);
    return {};
  },
};
