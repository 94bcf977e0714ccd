// The columns that a model's output is spread over. They follow from the model alone, so a header can come first.
import type { Json } from '../../../core/json.ts';
import type { TensorSpec } from '../../../core/tensor/tensor.ts';
import type { ListedModel } from '../../client.ts';

export type OutputColumn = [name: string, read: (output: Json) => Json | undefined];

/** Wider outputs stay one JSON cell. Spreadsheets end at 16,384 columns. */
const SPREAD_MAX = 4096;

const memberOf = (value: Json | undefined, key: string | number): Json | undefined =>
  typeof value === 'object' && value !== null && Object.hasOwn(value, key)
    ? Reflect.get(value, key)
    : undefined;

/** Without the lists of one that a batch of one row, or a column of one value, leaves around it. */
const unwrap = (value: Json | undefined): Json | undefined =>
  Array.isArray(value) && value.length === 1 ? unwrap(value[0]) : value;

function tensorColumns({ name, shape, labels }: TensorSpec): OutputColumn[] {
  const [, width = 1, ...deeper] = shape ?? ['', ''];
  const isFlat = typeof width === 'number' && width <= SPREAD_MAX && deeper.length === 0;
  if (!isFlat) return [[name, (output) => memberOf(output, name)]];
  if (width === 1 && !labels) return [[name, (output) => unwrap(memberOf(output, name))]];
  return (labels ?? [...new Array(width).keys()]).map((key) => [
    `${name}.${key}`,
    (output) => {
      const value = unwrap(memberOf(output, name));
      if (!Array.isArray(value)) return typeof value === 'object' || key !== 0 ? memberOf(value, key) : value;
      // An input of several rows, or an output of another length than the graph declares.
      const isRows = typeof value[0] === 'object';
      if (isRows) return value.map((row) => memberOf(row, key) ?? null);
      return key === width - 1 && value.length > width ? value.slice(key) : memberOf(value, key);
    },
  ]);
}

export function outputColumns({ task, signature }: Pick<ListedModel, 'task' | 'signature'>): OutputColumn[] {
  if (task === 'tensor' && signature) {
    const specs = signature.outputs.map((spec) =>
      spec.sequence ? { ...spec, name: spec.sequence.name, shape: null } : spec,
    );
    return [...new Map(specs.flatMap(tensorColumns))];
  }
  const whole: OutputColumn = ['output', (output) => output];
  if (task !== 'text-classification' && task !== 'image-classification') return [whole];
  const ofBest = (key: string): OutputColumn => [key, (output) => memberOf(memberOf(output, 0), key)];
  return [ofBest('label'), ofBest('score'), whole];
}
