import { invalidInput } from '../errors.ts';
import type { PayloadFormat } from '../job.ts';
import { type Json, parseJson } from '../json.ts';
import { decodeFrame } from '../tensor/frame.ts';
import { tensorFromJson } from '../tensor/from-json.ts';
import { formatShape, type Signature, type Tensor, type TensorSpec, type Tensors } from '../tensor/tensor.ts';
import { readFields } from './fields.ts';

export interface TensorInput {
  feeds: Tensors;
  /** The caller left the batch dimension out, so the reply leaves it out too. */
  single: boolean;
}

function fits(shape: readonly number[], declared: TensorSpec['shape']): boolean {
  if (!declared) return true;
  return (
    shape.length === declared.length &&
    declared.every((dim, axis) => typeof dim === 'string' || dim === shape[axis])
  );
}

function wrongTensor(spec: TensorSpec, tensor: Tensor | undefined) {
  const expected = spec.shape ? `${spec.type} of shape ${formatShape(spec.shape)}` : spec.type;
  const got = tensor ? `${tensor.type} of shape ${formatShape(tensor.shape)}` : 'nothing';
  return invalidInput(`input.${spec.name}`, expected, got);
}

function namedInputs<T>(given: Record<string, T>, { inputs }: Signature): [TensorSpec, T][] {
  return inputs.map((spec) => {
    const value = Object.hasOwn(given, spec.name) ? given[spec.name] : undefined;
    if (value === undefined) throw wrongTensor(spec, undefined);
    return [spec, value];
  });
}

const namesOf = ({ inputs }: Signature) => inputs.map(({ name }) => name);

/** Checks tensors that came with their own types and shapes. */
export function checkTensors(feeds: Tensors, signature: Signature): void {
  readFields(Object.fromEntries(Object.keys(feeds).map((name) => [name, null])), namesOf(signature));
  for (const [spec, tensor] of namedInputs(feeds, signature)) {
    if (tensor.type !== spec.type || !fits(tensor.shape, spec.shape)) throw wrongTensor(spec, tensor);
  }
}

/** Reads `{"name": nested lists, …}`. */
function readTensorInput(input: Json, signature: Signature): TensorInput {
  let single = false;
  const entries = namedInputs(readFields(input, namesOf(signature)), signature).map(([spec, value]) => {
    const tensor = tensorFromJson(value, spec.type, `input.${spec.name}`);
    if (fits(tensor.shape, spec.shape)) return [spec.name, tensor] as const;
    if (!fits([1, ...tensor.shape], spec.shape)) throw wrongTensor(spec, tensor);
    single = true;
    return [spec.name, { ...tensor, shape: [1, ...tensor.shape] }] as const;
  });
  return { feeds: Object.fromEntries(entries), single };
}

export function readTensorPayload(
  { format, payload }: { format: PayloadFormat; payload: Uint8Array },
  signature: Signature,
): TensorInput {
  if (format !== 'tensors') return readTensorInput(parseJson(payload), signature);
  const feeds = decodeFrame(payload).tensors;
  checkTensors(feeds, signature);
  return { feeds, single: false };
}
