// A table's rows, each an object by column, as the feeds of a graph.
import { invalidInput } from '../errors.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';
import { limits } from '../limits.ts';
import { subscripts, tensorFromJson } from '../tensor/from-json.ts';
import {
  fitsShape,
  formatShape,
  type Signature,
  type Tensor,
  type TensorSpec,
  type Tensors,
} from '../tensor/tensor.ts';
import { describe } from '../text.ts';
import { readFields } from './fields.ts';

export const isRecordList = (input: unknown): input is JsonObject[] =>
  Array.isArray(input) && isJsonObject(input[0]);

/** What a record must hold. */
export const columnsOf = ({ inputs }: Signature): string[] =>
  inputs.flatMap(({ name, features }) => features ?? name);

/** Records that are read as one run's feeds. `place` names each in errors. */
interface Run {
  records: JsonObject[];
  place(row: number): string;
}

function shapeOf(value: Json | undefined): number[] {
  return Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : [];
}

/** A lone value fills a row of one element, as exports of data frames have for each column. */
export function rowShapeOf(given: number[], { shape }: TensorSpec): number[] | undefined {
  const candidates = given.length === 0 && shape ? [given, shape.slice(1).map(() => 1)] : [given];
  return candidates.find((row) => fitsShape([1, ...row], shape));
}

function readColumn({ records, place }: Run, spec: TensorSpec): Tensor {
  const { name, type, shape } = spec;
  const values = records.map((record) => record[name] as Json);
  const tensor = tensorFromJson(
    values,
    type,
    ([row = 0, ...rest]) => `${place(row)}.${name}${subscripts(rest)}`,
  );
  const given = tensor.shape.slice(1);
  const row = rowShapeOf(given, spec);
  if (row) return { ...tensor, shape: [records.length, ...row] };
  const expected = `one row of ${type} of shape ${formatShape(shape ?? [])}`;
  throw invalidInput(`${place(0)}.${name}`, expected, `the shape ${formatShape(given)}`);
}

function readFeatures({ records, place }: Run, { type }: TensorSpec, features: string[]): Tensor {
  const field = ([row = 0, column = 0]: number[]) => `${place(row)}.${features[column]}`;
  const isNumeric = type !== 'string' && type !== 'bool';
  const rows = records.map((record, row) =>
    features.map((name, column) => {
      const value = record[name] as Json;
      if (Array.isArray(value)) throw invalidInput(field([row, column]), 'one value', describe(value));
      // One matrix has one type, so a table's true and false were trained on as 1 and 0.
      return isNumeric && typeof value === 'boolean' ? Number(value) : value;
    }),
  );
  return tensorFromJson(rows, type, field);
}

function readRun(run: Run, { inputs }: Signature): Tensors {
  return Object.fromEntries(
    inputs.map((spec) => [
      spec.name,
      spec.features ? readFeatures(run, spec, spec.features) : readColumn(run, spec),
    ]),
  );
}

function requireColumns(record: Json, columns: string[], field: string): JsonObject {
  const isWhole =
    isJsonObject(record) &&
    Object.keys(record).length === columns.length &&
    columns.every((name) => Object.hasOwn(record, name));
  if (isWhole) return record;
  const fields = readFields(record, columns, field);
  const absent = columns.find((name) => !Object.hasOwn(fields, name));
  throw invalidInput(`${field}.${absent}`, 'a value, or null for a missing number', 'nothing');
}

const tooMany = (list: Json[], bound: string) =>
  invalidInput(
    'input',
    `at most ${bound}`,
    `${list.length}. Send them in parts, or run the file through \`sluice predict\``,
  );

export function readRecord(record: Json, signature: Signature): Tensors {
  const records = [requireColumns(record, columnsOf(signature), 'input')];
  return readRun({ records, place: () => 'input' }, signature);
}

/** The feeds of one or more runs. Neighbours of equal shape share one only if the model's rows are independent. */
export function readRecords(list: Json[], signature: Signature, isBatched: boolean): Tensors[] {
  if (list.length > limits.recordsPerJobMax) throw tooMany(list, `${limits.recordsPerJobMax} records`);
  const columns = columnsOf(signature);
  const runs: Run[] = [];
  let lastShapes: string | undefined;
  for (const [index, item] of list.entries()) {
    const record = requireColumns(item, columns, `input[${index}]`);
    let shapes = '';
    for (const name of columns)
      if (Array.isArray(record[name])) shapes += `${name} ${shapeOf(record[name])};`;
    if (isBatched && shapes === lastShapes) runs.at(-1)?.records.push(record);
    else runs.push({ records: [record], place: (row) => `input[${index + row}]` });
    lastShapes = shapes;
    if (runs.length > limits.itemsPerJobMax) {
      const why = isBatched ? 'they differ in shape' : 'this model runs unbatched';
      throw tooMany(list, `${limits.itemsPerJobMax} records, since ${why}`);
    }
  }
  return runs.map((run) => readRun(run, signature));
}
