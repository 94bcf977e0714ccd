import type { Derivation } from '../derivation.ts';
import { isCheckpoint } from './files.ts';

export const encoder: Derivation = {
  edition: 1,
  applies: ({ runtime, path }) => runtime === 'onnx' && isCheckpoint(path),
  dependsOn: () => null,
  run: async (job) => (await import('./run.ts')).buildEncoder(job),
};
