// Finds the files that hold a graph's weights, by walking its protobuf and seeking past all else.
import { closeSync, fstatSync, openSync } from 'node:fs';
import { Cursor, Malformed } from './protobuf-cursor.ts';

type Message = 'model' | 'function' | 'graph' | 'node' | 'attribute' | 'sparse' | 'tensor' | 'entry';

/** By field number in onnx.proto, every way from a model down to a tensor's `external_data`. */
const children: Record<Message, Record<number, Message>> = {
  model: { 7: 'graph', 25: 'function' },
  function: { 7: 'node' },
  graph: { 1: 'node', 5: 'tensor', 15: 'sparse' },
  node: { 5: 'attribute' },
  attribute: { 5: 'tensor', 6: 'graph', 10: 'tensor', 11: 'graph', 22: 'sparse', 23: 'sparse' },
  sparse: { 1: 'tensor', 2: 'tensor' },
  tensor: { 13: 'entry' },
  entry: {},
};

/** Protobuf's own limit, so the runtime would refuse anything deeper. */
const DEPTH_MAX = 100;

/** Sorted, and relative to the graph's folder. A damaged graph is left for the runtime to explain. */
export function externalDataOf(graph: string): string[] {
  const file = openSync(graph, 'r');
  const cursor = new Cursor(file);
  const locations = new Set<string>();

  function walk(message: Message, end: number, depth: number): void {
    if (depth > DEPTH_MAX) throw new Malformed();
    let key = '';
    for (const { field, length } of cursor.fields(end)) {
      const child = children[message][field];
      if (child) walk(child, cursor.at + length, depth + 1);
      else if (message === 'entry' && field === 1) key = cursor.text(length);
      else if (key === 'location' && field === 2) locations.add(cursor.text(length));
    }
  }

  try {
    walk('model', fstatSync(file).size, 0);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
  } finally {
    closeSync(file);
  }
  return [...locations].sort();
}
