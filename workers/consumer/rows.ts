// Joining tensors along axis 0.
import { concatBytes } from '../../src/core/bytes.ts';
import { tensorFromJson } from '../../src/core/tensor/from-json.ts';
import { elementCount, mapTensors, type Tensor, type Tensors } from '../../src/core/tensor/tensor.ts';
import type { Task } from '../models/tasks/task.ts';

export interface RowLayout {
  /** Null when the inputs disagree about it, so that they cannot be joined with others. */
  rows: number | null;
  length: number;
  /** Equal for feeds that can be joined. */
  group: string;
}

export function layoutOf(feeds: Tensors, padding: Task['padding']): RowLayout {
  let rows: number | null | undefined;
  let elements = 0;
  let tokens = 0;
  let group = '';
  for (const [name, { type, shape }] of Object.entries(feeds)) {
    rows = shape[0] && (rows === undefined || rows === shape[0]) ? shape[0] : null;
    const isPadded = padding?.[name] !== undefined;
    const fixed = shape.slice(isPadded ? 2 : 1);
    if (isPadded) tokens = Math.max(tokens, shape[1] ?? 0);
    else elements += elementCount(fixed);
    group += `${name} ${type} ${fixed};`;
  }
  return { rows: rows ?? null, length: Math.max(1, tokens || elements), group };
}

function padded(tensors: Tensor[], first: Tensor, value: number): Tensor {
  const longest = Math.max(...tensors.map(({ shape }) => shape[1] ?? 0));
  const rows = tensors.reduce((sum, { shape }) => sum + (shape[0] ?? 0), 0);
  const shape = [rows, longest, ...first.shape.slice(2)];
  const filler = tensorFromJson(first.type === 'bool' ? value !== 0 : value, first.type, 'padding').bytes;
  const bytes = Buffer.alloc(elementCount(shape) * filler.length, filler);
  let row = 0;
  for (const tensor of tensors) {
    const rowBytes = tensor.bytes.length / (tensor.shape[0] ?? 1);
    for (let at = 0; at < tensor.bytes.length; at += rowBytes) {
      bytes.set(tensor.bytes.subarray(at, at + rowBytes), (row++ * bytes.length) / rows);
    }
  }
  return { type: first.type, shape, bytes };
}

export function joinRows(parts: Tensors[], padding?: Task['padding']): Tensors {
  const [firstPart = {}] = parts;
  if (parts.length === 1) return firstPart;
  return mapTensors(firstPart, (first, name) => {
    const tensors = parts.flatMap((part) => part[name] ?? []);
    const filler = padding?.[name];
    if (filler !== undefined) return padded(tensors, first, filler);
    const inner = first.shape.slice(1);
    if (tensors.some(({ shape }) => inner.some((dim, axis) => dim !== shape[axis + 1]))) {
      throw new Error(`The rows of ${name} differ in shape, and cannot be joined.`);
    }
    const rows = tensors.reduce((sum, { shape }) => sum + (shape[0] ?? 0), 0);
    return {
      type: first.type,
      shape: [rows, ...inner],
      bytes: concatBytes(tensors.map(({ bytes }) => bytes)),
    };
  });
}
