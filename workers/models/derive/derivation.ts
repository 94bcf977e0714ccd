// A derivation makes a graph from a model's files. To add one, write a sibling of int8/ and list it in derivations.ts.
import type { Agreement } from '../../../src/core/agreement.ts';
import { SetupError } from '../../../src/core/errors.ts';
import type { Json } from '../../../src/core/json.ts';
import type { Log } from '../../../src/core/log.ts';
import type { Ports, ResolvedModel } from '../../../src/core/resolved-model.ts';

export interface DerivationJob {
  model: ResolvedModel;
  /** What the derivation before it made, or else the model's own file. */
  input: string;
  /** Where to write the graph. Whatever is written beside it is kept too. */
  output: string;
  /** A folder that is removed afterwards. */
  scratch: string;
  log: Log;
}

/** What a derivation learnt, which is cached with its graph. */
export interface Findings {
  agreement?: Agreement;
  ports?: Ports;
}

export interface Derivation {
  /** Part of the model's version. Raise it with any change that would give other answers; 0 changes none. */
  edition: number;
  /** Throws a `SetupError` if the settings ask for it where it cannot work. */
  applies(model: Pick<ResolvedModel, 'runtime' | 'path' | 'settings'>, host: { provider: string }): boolean;
  /** What its result depends on, beyond the model's version. */
  dependsOn(model: ResolvedModel): Json;
  /** Runs in a process of its own. It imports what it needs only then, so that the supervisor stays small. */
  run(job: DerivationJob): Promise<Findings>;
}

/** Another try on the same files would end the same way, so this is cached as a result would be. */
export class Refusal extends SetupError {}

/** What the supervisor sends to the process. */
export interface DeriveRequest extends Omit<DerivationJob, 'log'> {
  derivation: string;
}

export type DeriveResult = { findings: Findings } | { refusal: string };
export type DeriveReply = DeriveResult | { error: string };
