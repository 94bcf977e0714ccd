// Looks at a graph's inputs and outputs without reading the rest, since the supervisor asks this of every graph.
import { closeSync, fstatSync, openSync } from 'node:fs';
import { Cursor, Malformed } from '../../protobuf-cursor.ts';

/** Field numbers in onnx.proto. */
const MODEL = { graph: 7 };
const GRAPH = { initializer: 5, input: 11, output: 12 };
const TENSOR = { name: 8 };
const VALUE = { name: 1, type: 2 };
const TYPE = { sequence: 4, map: 5, sparse: 8, optional: 9 };

const DEFAULTS_MAX = { count: 16, bytes: 64 * 1024 };

/** Defaults that callers may replace are few and small. Older exporters list every weight as an input. */
export const areSettings = (sizes: number[]): boolean =>
  sizes.length > 0 &&
  sizes.length <= DEFAULTS_MAX.count &&
  sizes.every((bytes) => bytes <= DEFAULTS_MAX.bytes);

function scanGraph(cursor: Cursor, length: number): boolean {
  const fieldsIn = (size: number) => cursor.fields(cursor.at + size);
  const weightBytes = new Map<string, number>();
  const inputs: string[] = [];
  for (const { field, length: size } of fieldsIn(length)) {
    if (!Object.values(GRAPH).includes(field)) continue;
    for (const part of fieldsIn(size)) {
      if (field === GRAPH.initializer) {
        if (part.field === TENSOR.name) weightBytes.set(cursor.text(part.length), size);
      } else if (part.field === VALUE.type) {
        for (const kind of fieldsIn(part.length)) if (Object.values(TYPE).includes(kind.field)) return true;
      } else if (field === GRAPH.input && part.field === VALUE.name) inputs.push(cursor.text(part.length));
    }
  }
  const defaults = inputs.flatMap((name) => weightBytes.get(name) ?? []);
  return areSettings(defaults);
}

/** Whether a port is not a tensor, or an input has a default. A damaged graph is left for the runtime to explain. */
export function hasSpecialPorts(path: string): boolean {
  const file = openSync(path, 'r');
  try {
    const cursor = new Cursor(file);
    for (const { field, length } of cursor.fields(fstatSync(file).size))
      if (field === MODEL.graph) return scanGraph(cursor, length);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
  } finally {
    closeSync(file);
  }
  return false;
}
