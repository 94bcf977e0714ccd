// What a consumer asks of a hooks process, which runs a model's handler or prepares its images.
import type { ErrorCode, ErrorDetails } from '../../src/core/errors.ts';
import type { PayloadFormat } from '../../src/core/job.ts';
import type { Json } from '../../src/core/json.ts';
import type { Signature, Tensors } from '../../src/core/tensor/tensor.ts';
import type { Recipe } from './image/recipe.ts';

/** One ES module that holds a handler and the files it imports, with its source map. */
export interface Compiled {
  script: string;
  map: string;
}

export interface Setup {
  /** The user's module, or the recipe of the built-in image task. With a null recipe, the pixels as they are. */
  source: { path: string; compiled?: Compiled } | { recipe: Recipe | null };
  signature: Signature;
  options: Record<string, Json>;
  folder: string;
  allow: string[];
  maxPixels: number;
}

export interface Hooks {
  /** `compiled` goes into the next `Setup`, so that a restart runs the same version. */
  load(setup: Setup): Promise<{ example?: Json; compiled?: Compiled }>;
  /** `state` is opaque to the consumer, which holds it because the process may be replaced before `finish`. */
  prepare(input: {
    format: PayloadFormat;
    payload: Uint8Array;
  }): Promise<{ feeds: Tensors; state: Uint8Array }>;
  finish(result: { outputs: Tensors; state: Uint8Array }): Promise<Uint8Array>;
}

export type HookName = keyof Hooks;
export type ArgumentOf<Name extends HookName> = Parameters<Hooks[Name]>[0];
export type ResultOf<Name extends HookName> = Awaited<ReturnType<Hooks[Name]>>;

export interface HookCall {
  id: number;
  hook: HookName;
  argument: unknown;
  timeoutMs: number;
}

export interface Failure {
  code: ErrorCode;
  message: string;
  details?: ErrorDetails;
  /** For the log only. */
  stack?: string;
}

/** `hung` says that the call's time ran out, and that no other call kept it from running. */
export type HookReply = { id: number } & ({ result: unknown } | { failure: Failure } | { hung: true });
