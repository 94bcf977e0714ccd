import type { Derivation } from './derivation.ts';
import { encoder } from './encoder/derivation.ts';
import { int8 } from './int8/derivation.ts';
import { linked } from './linked/derivation.ts';
import { ports } from './ports/derivation.ts';

/** In the order in which they run, each on what the one before made. */
export const derivations = new Map<string, Derivation>([
  ['encoder', encoder],
  ['linked', linked],
  ['int8', int8],
  ['ports', ports],
]);

export function chooseDerivations(...question: Parameters<Derivation['applies']>): Map<string, Derivation> {
  return new Map([...derivations].filter(([, derivation]) => derivation.applies(...question)));
}
