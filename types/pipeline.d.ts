import type { Json } from './handler.d.ts';

export type { Json };

/** The input of a step that calls an upstream. */
export interface UpstreamCall {
  /** What follows the upstream's URL, with any query: `/v1/embeddings`. */
  path?: string;
  /** By default POST, or GET if there is no body. */
  method?: string;
  headers?: Record<string, string>;
  /** A string or bytes are sent as they are, and anything else as JSON. */
  body?: unknown;
}

/** The output of a step that calls an upstream. */
export interface UpstreamReply<Body = Json> {
  status: number;
  headers: Record<string, string | string[]>;
  /** Parsed if it is JSON. Otherwise a string, or a `Uint8Array` if it is not text. */
  body: Body;
}

/** What `call` rejects with. */
export interface StepError extends Error {
  /** One of the API's error codes, such as `invalid_input`. */
  code: string;
  /** Set if an upstream answered, with a status of 400 or more. */
  reply?: UpstreamReply;
}

export interface Context {
  /**
   * Runs one step, on a model, an upstream or another pipeline, and gives its output. A model gets a
   * `Uint8Array` as a raw body, and anything else as JSON. `Output` is not checked.
   */
  call<Output = Json>(name: string, input: unknown): Promise<Output>;
  /** The pipeline's `options` table. */
  options: Record<string, Json>;
  /** Aborts once nobody needs the output. */
  signal: AbortSignal;
  /** An error to throw when the caller is at fault: 422, `invalid_input`. */
  invalidInput(message: string): Error;
}

/** The default export of a pipeline's module. `input` is the caller's JSON, unchecked, or the bytes of any other body. */
export type Pipeline<Input = Json | Uint8Array> = (input: Input, context: Context) => unknown;
