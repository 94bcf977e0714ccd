/** Integers beyond 2^53 are `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/**
 * The typed array of the tensor's type, with `Uint8Array` for bool and `Float32Array` for float16.
 * A plain list suits an input of any type, and is how strings come and go.
 */
export type TensorData =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array
  | (number | bigint | boolean | string)[];

export interface Tensor<Data extends TensorData = TensorData> {
  /** With the batch axis, which is 1 for one row. */
  shape: number[];
  /** Flat, in row-major order. */
  data: Data;
}

export interface Size {
  width: number;
  height: number;
}

export type Filter = 'bilinear' | 'bicubic' | 'lanczos';

/** A value becomes `(byte * scale - mean) / std`, with a mean and a deviation for each of red, green and blue. */
export interface Normalization {
  /** 1/255 by default. */
  scale?: number;
  mean?: readonly number[];
  std?: readonly number[];
}

/** An upright picture. */
export interface Image extends Size {
  /** Rows from the top, with a red, a green and a blue byte for each pixel. */
  data: Uint8Array;
  /** Stretches it to `size`, with the result that Pillow gives. Bilinear by default. */
  resize(size: Size, filter?: Filter): Image;
  /** Of shape [1, 3, height, width]. */
  toTensor(normalization?: Normalization): Tensor<Float32Array>;
}

export interface Context {
  /** The model's `options` in sluice.toml. */
  options: Record<string, Json>;
  /** The folder that holds the model's files. */
  folder: string;
  /**
   * Decodes image bytes, a data URI, a URL, or `{"image": either}`, within the limits of the built-in
   * image task. Anything else fails the job as the caller's mistake.
   */
  readImage(source: Json | Uint8Array): Promise<Image>;
  /** An error to throw when the input is at fault. The caller gets `invalid_input` and this message. */
  invalidInput(message: string): Error;
}

export interface Prepared<State> {
  /** By the model's input names. */
  tensors: Record<string, Tensor>;
  /** What `finish` needs to know. It is copied, so it holds data and no functions. */
  state?: State;
}

/** The default export of a handler module. */
export interface Handler<State = undefined, Outputs = Record<string, Tensor>> {
  /** An input for the trial run, `/v1/models` and the playground. */
  example?: Json;
  /** Runs before the first input, and again if the handler has to be restarted. */
  load?(context: Context): void | Promise<void>;
  /** `input` is the caller's JSON, or the bytes of any other body. */
  prepare(input: Json | Uint8Array, context: Context): Prepared<State> | Promise<Prepared<State>>;
  /** Gets this input's own rows, and returns what the caller gets as JSON. */
  finish(outputs: Outputs, state: State, context: Context): unknown;
}
