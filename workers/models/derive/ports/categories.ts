// The values that each input's encoder knows. scikit-learn's refuse any other by default, so made-up inputs need these.
import type { NodeProto } from 'onnx-buf';
import { decodeText } from '../../../../src/core/bytes.ts';
import type { Ports } from '../../../../src/core/resolved-model.ts';
import type { TensorSpec } from '../../../../src/core/tensor/tensor.ts';
import { GraphEditor } from '../onnx/editor.ts';
import type { OnnxFile } from '../onnx/file.ts';
import { findAttribute, opOf } from '../onnx/protos.ts';
import { specOf } from './inputs.ts';

/** One for each of the batching check's probes. */
const CATEGORIES_MAX = 4;
const KEEPS_VALUES = ['Identity', 'Cast', 'Reshape', 'Flatten', 'Squeeze', 'Unsqueeze'];
const PICKS_COLUMN = ['Gather', 'ai.onnx.ml.ArrayFeatureExtractor'];

function knownTo(node: NodeProto, { type }: TensorSpec): (string | number)[] {
  const listOf = (kind: string) => findAttribute(node, `cats_${kind}`) ?? findAttribute(node, `keys_${kind}`);
  if (type === 'string') return listOf('strings')?.strings.map(decodeText) ?? [];
  const numbers = /^(int|float)(32|64)$/.test(type) ? (listOf('int64s')?.ints.map(Number) ?? []) : [];
  return numbers.filter((number) => Math.abs(number) < 2 ** 31);
}

export function findCategories(file: OnnxFile): Ports['notes'] {
  const graph = new GraphEditor(file);
  /** For a value that still holds inputs as they came, the input in each of its columns. */
  const columns = new Map(file.graph.input.map(({ name, type }) => [name, [specOf(name, type)]]));
  const columnsIn = (name = '') => columns.get(name) ?? [undefined];

  function columnsAfter(node: NodeProto) {
    const [op, given] = [opOf(node), columnsIn(node.input[0])];
    if (op === 'Concat') return node.input.flatMap(columnsIn);
    // An imputer of strings keeps those that are there.
    if (op === 'Where') return columnsIn(node.input[2]);
    if (PICKS_COLUMN.includes(op))
      return given.length === 1 ? given : [given[graph.scalar(node.input[1]) ?? -1]];
    return KEEPS_VALUES.includes(op) ? given : [undefined];
  }

  const notes: Ports['notes'] = {};
  for (const node of file.graph.node) {
    columns.set(node.output[0] ?? '', columnsAfter(node).slice(0, file.graph.input.length));
    const [input, another] = columnsIn(node.input[0]);
    const known = input && !another ? knownTo(node, input) : [];
    // A list of one is an imputer's mark for a missing value.
    if (input && known.length > 1) notes[input.name] = { categories: known.slice(0, CATEGORIES_MAX) };
  }
  return notes;
}
