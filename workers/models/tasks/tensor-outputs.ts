// A graph's outputs as JSON, in the form that it declared them: tensors, scores by label, or lists of tensors.
import { decodeExactly } from '../../../src/core/bytes.ts';
import { SluiceError } from '../../../src/core/errors.ts';
import { RawJson } from '../../../src/core/json.ts';
import {
  arrayTypes,
  elementCount,
  type Signature,
  stringOffsets,
  stringsOf,
  type Tensor,
  type Tensors,
  valuesOf,
} from '../../../src/core/tensor/tensor.ts';
import { type JsonBudget, spendJson, tensorToJson } from '../../../src/core/tensor/to-json.ts';

function withoutBatchAxis(tensor: Tensor): Tensor {
  return tensor.shape[0] === 1 ? { ...tensor, shape: tensor.shape.slice(1) } : tensor;
}

/** Python may give any bytes, and writing them as JSON would replace some in silence. */
function requireText(tensor: Tensor, name: string): void {
  try {
    stringsOf(tensor, decodeExactly);
  } catch {
    const message = `The output "${name}" is not UTF-8, so JSON cannot hold it. Ask /v2 for binary_data.`;
    throw new SluiceError('model_rejected_input', message);
  }
}

/** Each innermost list becomes an object. */
function labelled(tensor: Tensor, labels: string[], budget: JsonBudget): RawJson {
  if (tensor.bytes.length === 0) return tensorToJson(tensor, budget);
  const keys = labels.map((label) => `${JSON.stringify(label)}:`);
  spendJson(budget, (keys.join('').length * elementCount(tensor.shape)) / keys.length, tensor);
  const toObject = (_list: string, scores: string) =>
    `{${scores.split(',').map((score, index) => keys[index] + score)}}`;
  return new RawJson(tensorToJson(tensor, budget).text.replace(/\[([^[\]]*)\]/g, toObject));
}

/** `values` holds the elements of each tensor in turn, and `shapes` the rank and then the dimensions of each. */
function unpack({ type, bytes }: Tensor, shapes: Tensor): Tensor[] {
  const numbers = Array.from(valuesOf('int64', shapes), Number);
  const offsets = type === 'string' ? stringOffsets(bytes) : null;
  const offsetOf = (element: number) =>
    type === 'string' ? offsets?.[element] : element * arrayTypes[type].BYTES_PER_ELEMENT;
  const tensors: Tensor[] = [];
  for (let at = 0, start = 0; at < numbers.length; ) {
    const shape = numbers.slice(at + 1, at + 1 + (numbers[at] ?? 0));
    const end = start + elementCount(shape);
    tensors.push({ type, shape, bytes: bytes.subarray(offsetOf(start), offsetOf(end)) });
    [at, start] = [at + 1 + shape.length, end];
  }
  return tensors;
}

/** With `isRow`, the batch dimension is left out. */
export function outputsToJson(outputs: Tensors, signature: Signature, isRow: boolean, budget: JsonBudget) {
  const shaped = (tensor: Tensor) => (isRow ? withoutBatchAxis(tensor) : tensor);
  const toJson = (tensor: Tensor) => tensorToJson(shaped(tensor), budget);
  const members = new Map<string, RawJson | RawJson[]>();
  for (const { name, labels, sequence } of signature.outputs) {
    const tensor = outputs[name];
    if (!tensor || sequence?.part === 'shapes') continue;
    if (tensor.type === 'string') requireText(tensor, name);
    if (!sequence) {
      members.set(name, labels ? labelled(shaped(tensor), labels, budget) : toJson(tensor));
      continue;
    }
    const shapes = sequence.part === 'values' && outputs[`${sequence.name}.shapes`];
    const items = (shapes ? unpack(tensor, shapes) : [tensor]).map(toJson);
    members.set(sequence.name, [members.get(sequence.name) ?? [], items].flat());
  }
  return Object.fromEntries(members);
}
