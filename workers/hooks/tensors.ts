// Tensors as handlers see them, with typed arrays, to and from the bytes that the rest of Sluice holds.
import { messageOf } from '../../src/core/errors.ts';
import { checkTensors } from '../../src/core/input/tensor.ts';
import { fromHalf, toHalf } from '../../src/core/tensor/floats.ts';
import { tensorFromJson } from '../../src/core/tensor/from-json.ts';
import {
  arrayTypes,
  type DataType,
  elementCount,
  formatShape,
  type Signature,
  stringsOf,
  type Tensor,
  type Tensors,
  tensorOf,
  valuesOf,
} from '../../src/core/tensor/tensor.ts';
import { suggest } from '../../src/core/text.ts';
import type { Tensor as HandlerTensor, TensorData } from '../../types/handler.d.ts';

function bytesOf(data: TensorData, type: DataType, field: string): Uint8Array {
  if (Array.isArray(data)) {
    const { shape, bytes } = tensorFromJson(data, type, field);
    if (shape.length > 1) throw new Error(`${field}: data must be flat.`);
    return bytes;
  }
  const Expected = type === 'string' ? Array : arrayTypes[type === 'float16' ? 'float32' : type];
  if (type === 'string' || !(data instanceof Expected)) {
    throw new Error(`${field}: the model takes ${type}, so data must be a ${Expected.name} or a plain list.`);
  }
  const values = type === 'float16' ? Uint16Array.from(data as Float32Array, toHalf) : data;
  return tensorOf(type, [], values).bytes;
}

function readTensor(name: string, given: HandlerTensor, { inputs }: Signature): Tensor {
  const field = `input.${name}`;
  const type = inputs.find((spec) => spec.name === name)?.type;
  if (!type) {
    const names = inputs.map((spec) => spec.name);
    throw new Error(`${field}: the model has no such input. ${suggest(name, names)}`);
  }
  if (
    !given?.data ||
    !Array.isArray(given.shape) ||
    !given.shape.every((dim) => Number.isInteger(dim) && dim >= 0)
  ) {
    throw new Error(`${field}: expected { shape, data }, with whole numbers in shape.`);
  }
  const { shape, data } = given;
  if (data.length !== elementCount(shape)) {
    throw new Error(`${field}: ${data.length} values do not fill the shape ${formatShape(shape)}.`);
  }
  return { type, shape: [...shape], bytes: bytesOf(data, type, field) };
}

export function readFeeds(tensors: Record<string, HandlerTensor>, signature: Signature): Tensors {
  try {
    const entries = Object.entries(tensors).map(([name, given]) => [
      name,
      readTensor(name, given, signature),
    ]);
    const feeds = Object.fromEntries(entries);
    checkTensors(feeds, signature);
    return feeds;
  } catch (error) {
    // The checks blame the caller, but these tensors are the handler's.
    throw new Error(`its tensors do not fit the model. ${messageOf(error).replace(/^input\./, 'tensors.')}`);
  }
}

function dataOf(tensor: Tensor): TensorData {
  const { type } = tensor;
  if (type === 'string') return stringsOf(tensor);
  if (type === 'float16') return Float32Array.from(valuesOf(type, tensor), fromHalf);
  // A copy, so that its `buffer` holds this tensor and nothing else.
  return valuesOf(type, tensor).slice();
}

export function showOutputs(outputs: Tensors): Record<string, HandlerTensor> {
  const entries = Object.entries(outputs);
  return Object.fromEntries(
    entries.map(([name, tensor]) => [name, { shape: tensor.shape, data: dataOf(tensor) }]),
  );
}
