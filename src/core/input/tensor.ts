import { invalidInput, SluiceError } from '../errors.ts';
import type { PayloadFormat } from '../job.ts';
import { isJsonObject, type Json, type JsonObject, parseJson } from '../json.ts';
import { limits } from '../limits.ts';
import { decodeFrame } from '../tensor/frame.ts';
import { tensorFromJson } from '../tensor/from-json.ts';
import { checkExtent, shapedTensor } from '../tensor/shaped.ts';
import {
  fitsShape,
  formatShape,
  type Signature,
  type Tensor,
  type TensorSpec,
  type Tensors,
} from '../tensor/tensor.ts';
import { clip, quote } from '../text.ts';
import { readFields } from './fields.ts';
import { isRecordList, readRecord, readRecords, rowShapeOf } from './records.ts';

export interface TensorInput {
  /** The feeds of each run. Only a list of records has more or fewer than one. */
  pieces: Tensors[];
  /** The reply takes the same form. A `row` has no batch dimension. */
  form: 'tensors' | 'row' | 'records';
}

function wrongTensor(spec: TensorSpec, tensor: Tensor | undefined) {
  const expected = spec.shape ? `${spec.type} of shape ${formatShape(spec.shape)}` : spec.type;
  const got = tensor ? `${tensor.type} of shape ${formatShape(tensor.shape)}` : 'nothing';
  return invalidInput(`input.${spec.name}`, expected, got);
}

function namedInputs<T>(given: Record<string, T>, { inputs, optional }: Signature): [TensorSpec, T][] {
  const specs = optional ? [...inputs, ...optional.filter(({ name }) => Object.hasOwn(given, name))] : inputs;
  return specs.map((spec) => {
    const value = Object.hasOwn(given, spec.name) ? given[spec.name] : undefined;
    if (value === undefined) throw wrongTensor(spec, undefined);
    return [spec, value];
  });
}

const namesOf = ({ inputs, optional = [] }: Signature) => [...inputs, ...optional].map(({ name }) => name);

/** Checks tensors that came with their own types and shapes. */
export function checkTensors(feeds: Tensors, signature: Signature): void {
  readFields(Object.fromEntries(Object.keys(feeds).map((name) => [name, null])), namesOf(signature));
  for (const [spec, tensor] of namedInputs(feeds, signature)) {
    if (tensor.type !== spec.type || !fitsShape(tensor.shape, spec.shape)) throw wrongTensor(spec, tensor);
  }
}

/** Lists cannot show the dimensions that follow an empty one, so those are as declared. */
function emptyShapeOf(given: number[], { shape }: TensorSpec): number[] | undefined {
  if (given.at(-1) !== 0 || !shape) return undefined;
  const whole = [...given, ...shape.slice(given.length).map((dim) => (typeof dim === 'number' ? dim : 0))];
  return fitsShape(whole, shape) ? whole : undefined;
}

/** `{"shape": […], "data": […]}` can state any shape, as /v2 can. */
function readShaped({ shape, data, ...others }: JsonObject, { type }: TensorSpec, field: string): Tensor {
  const isSize = (dim: Json): dim is number => Number.isSafeInteger(dim) && Number(dim) >= 0;
  const isShape = Array.isArray(shape) && shape.length <= limits.jsonDepthMax && shape.every(isSize);
  if (!isShape || !Array.isArray(data) || Object.keys(others).length > 0)
    throw invalidInput(
      field,
      'nested lists, or an object with the lists "shape" and "data"',
      'another object',
    );
  checkExtent(shape, field);
  return shapedTensor(type, shape, data, field);
}

/** Reads `{"name": nested lists, …}`. */
function readByName(input: Json, signature: Signature): TensorInput {
  let form: TensorInput['form'] = 'tensors';
  const entries = namedInputs(readFields(input, namesOf(signature)), signature).map(([spec, value]) => {
    const field = `input.${spec.name}`;
    const tensor = isJsonObject(value)
      ? readShaped(value, spec, field)
      : tensorFromJson(value, spec.type, field);
    if (fitsShape(tensor.shape, spec.shape)) return [spec.name, tensor] as const;
    const row = rowShapeOf(tensor.shape, spec);
    const shape = row ? [1, ...row] : emptyShapeOf(tensor.shape, spec);
    if (!shape) throw wrongTensor(spec, tensor);
    if (row && signature.inputs.includes(spec)) form = 'row';
    return [spec.name, { ...tensor, shape }] as const;
  });
  return { pieces: [Object.fromEntries(entries)], form };
}

/** Whether an object names the columns of the only input, and not that input. */
function namesColumns(object: Json | undefined, { inputs: [only, another] }: Signature): boolean {
  if (!only || another || !isJsonObject(object)) return false;
  if (Object.hasOwn(object, only.name))
    return Boolean(only.features?.includes(only.name)) && !Array.isArray(object[only.name]);
  const keys = Object.keys(object);
  if (only.features || keys.length < 2 || Object.values(object).some(Array.isArray))
    return Boolean(only.features);
  const field = `input.${clip(keys[0] ?? '')}`;
  const advice = `Send ${quote(only.name)} as a list, or name its columns in the model's \`features\` setting.`;
  throw new SluiceError('invalid_input', `${field}: this model has no such input. ${advice}`, { field });
}

export function readTensorInput(input: Json, signature: Signature, isBatched: boolean): TensorInput {
  if (Array.isArray(input) && (input.length === 0 || isRecordList(input))) {
    const inputs = namesColumns(input[0], signature)
      ? signature.inputs
      : signature.inputs.map(({ features, ...spec }) => spec);
    return { pieces: readRecords(input, { ...signature, inputs }, isBatched), form: 'records' };
  }
  return namesColumns(input, signature)
    ? { pieces: [readRecord(input, signature)], form: 'row' }
    : readByName(input, signature);
}

export function readTensorPayload(
  { format, payload }: { format: PayloadFormat; payload: Uint8Array },
  signature: Signature,
  isBatched: boolean,
): TensorInput {
  if (format !== 'tensors') return readTensorInput(parseJson(payload), signature, isBatched);
  const feeds = decodeFrame(payload).tensors;
  checkTensors(feeds, signature);
  return { pieces: [feeds], form: 'tensors' };
}

export const rowsIn = (feeds: Tensors): number => Object.values(feeds)[0]?.shape[0] ?? 1;
