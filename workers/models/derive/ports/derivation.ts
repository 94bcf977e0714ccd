// The runtime's Node binding carries only plain tensors, and demands every input. This makes a graph's ports so.
import type { Derivation } from '../derivation.ts';
import { hasSpecialPorts } from './scan.ts';

export const ports: Derivation = {
  // It brings out what the graph computes already, so the model keeps its version.
  edition: 0,
  applies: ({ path }) => /\.onnx$/i.test(path) && hasSpecialPorts(path),
  dependsOn: () => ({ revision: 2 }),
  run: async (job) => (await import('./run.ts')).makePortsPlain(job),
};
