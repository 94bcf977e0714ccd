// What every reader yields, and how a value becomes the input that a model takes.

import type { ModelEntry } from '../core/catalogue.ts';
import { messageOf, SetupError } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../core/json.ts';
import type { Signature } from '../core/tensor/tensor.ts';
import { clip, describe, quote } from '../core/text.ts';

export interface RowFlags {
  format?: 'jsonl' | 'json' | 'csv' | 'text';
  column?: string;
  id?: string;
  header?: boolean;
  decimal?: '.' | ',';
  encoding?: string;
}

export interface Reading {
  model: Pick<ModelEntry, 'name' | 'task'> & { signature: Signature | null; example: Json };
  flags: RowFlags;
  /** Tells the user of a choice that was made for them. */
  note(text: string): void;
}

export interface Row {
  line?: number;
  file?: string;
  id?: Json;
  /** Throws what is wrong with the row. It is put off, so that a resumed run skips rows cheaply. */
  input(): JsonObject;
}

export const badRow = (line: number, problem: string): Row => ({
  line,
  input() {
    throw new Error(problem);
  },
});

/** For a row that a command cannot do without. */
export function requireInput(row: Row): JsonObject {
  try {
    return row.input();
  } catch (error) {
    throw new SetupError([placeOf(row), messageOf(error)].filter(Boolean).join(': '));
  }
}

export const placeOf = ({ file, line }: Row): string | undefined =>
  file ?? (line ? `line ${line}` : undefined);

/** A custom model's are known only from its example. */
export function inputNames({ task, signature, example }: Reading['model']): string[] {
  if (task === 'embedding' || task === 'text-classification') return ['text'];
  if (task === 'rerank') return ['query', 'documents'];
  if (task === 'image-classification') return ['image'];
  if (task === 'tensor') return signature?.inputs.map(({ name }) => name) ?? [];
  return isJsonObject(example) ? Object.keys(example) : [];
}

/** What the file calls each of the model's inputs. */
export function sourceNames({ model, flags: { column } }: Reading): string[] {
  const names = inputNames(model);
  if (column === undefined) return names;
  const columns = names.length === 1 ? [column] : column.split(',');
  if (columns.length === names.length) return columns;
  throw new SetupError(
    `--column: expected one name for each of ${quote(model.name)}'s inputs (${names.join(', ')}).`,
  );
}

export const fold = (name: string): string =>
  name
    .normalize('NFKC')
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, '_');

/** Where `name` is among `names`, in any letter case if it is not there exactly; -1 if nowhere. */
export function indexOfName(names: string[], name: string): number {
  const placesOf = (matches: (each: string) => boolean) =>
    names.flatMap((each, at) => (matches(each) ? at : []));
  const exact = placesOf((each) => each === name);
  const [index = -1, another] = exact.length > 0 ? exact : placesOf((each) => fold(each) === fold(name));
  if (another === undefined) return index;
  throw new SetupError(`Two columns or fields are both called ${quote(name)}. Rename one.`);
}

function fieldOf(object: JsonObject, name: string): Json | undefined {
  return Object.values(object)[indexOfName(Object.keys(object), name)];
}

/** An object gives the fields that the model takes; any other value is the model's only input. */
export function inputOf(value: Json, reading: Reading): JsonObject {
  const { model, flags } = reading;
  const names = inputNames(model);
  if (!isJsonObject(value)) {
    const [only] = names;
    if (only !== undefined && names.length === 1) return { [only]: value };
    throw new Error(`Expected a JSON object of the model's inputs, got ${describe(value)}.`);
  }
  if (model.task === 'custom' && flags.column === undefined) return value;
  const fields = sourceNames(reading).map((source, index) => {
    const field = fieldOf(value, source);
    if (field !== undefined) return [names[index], field];
    const present = clip(Object.keys(value).join(', '), 200) || 'none';
    throw new Error(`There is no field ${quote(source)} (it has ${present}). Name another with --column.`);
  });
  return Object.fromEntries(fields);
}

export function rowOf(value: Json, reading: Reading, line?: number): Row {
  const { id } = reading.flags;
  const row = { line, input: () => inputOf(value, reading) };
  if (!isJsonObject(value)) return row;
  const key = Object.keys(value).find((name) => fold(name) === fold(id ?? 'id'));
  if (key !== undefined) return { ...row, id: value[key] };
  return id === undefined ? row : { ...badRow(0, `There is no field ${quote(id)}, which --id names.`), line };
}
