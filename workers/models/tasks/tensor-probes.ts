// Made-up inputs for a graph of which only the signature is known.
import type { Json } from '../../../src/core/json.ts';
import { tensorFromJson } from '../../../src/core/tensor/from-json.ts';
import {
  type DataType,
  elementCount,
  type Signature,
  type TensorSpec,
  type Tensors,
} from '../../../src/core/tensor/tensor.ts';

/** Past this, an example would bloat every reading of the catalogue. */
const EXAMPLE_ELEMENTS_MAX = 1024;
const PROBE_ELEMENTS_MAX = 4_000_000;
/** For a variable dimension other than the batch: small, and enough for most convolution stacks. */
const VARIABLE_SIZE = 32;

/** Values of unlike sign and size, so that a graph which filters or mixes rows gives itself away. */
const patterns: ((index: number) => number)[] = [
  (index) => 0.5 + Math.sin(index + 1) / 2.5,
  (index) => 0.5 + Math.cos(3 * index) / 2.5,
  () => 0,
  (index) => 30 * Math.sin(7 * index + 4),
];

function element(type: DataType, value: number): Json {
  if (type === 'string') return `text ${Math.round(value * 10)}`;
  if (type === 'bool') return value > 0.5;
  return type.startsWith('float') ? Math.round(value * 100) / 100 : Math.round(Math.abs(value));
}

function shapeOf({ shape }: TensorSpec, variableSize: number): number[] {
  return (shape ?? ['']).map((dim, axis) => (typeof dim === 'number' ? dim : axis === 0 ? 1 : variableSize));
}

const sizeOf = ({ inputs }: Signature, variableSize: number) =>
  inputs.reduce((sum, spec) => sum + elementCount(shapeOf(spec, variableSize)), 0);

function fill(spec: TensorSpec, shape: number[], pattern: (index: number) => number): Json {
  let index = 0;
  const nest = ([length, ...inner]: number[]): Json =>
    length === undefined ? element(spec.type, pattern(index++)) : Array.from({ length }, () => nest(inner));
  return nest(shape);
}

export function guessExample(signature: Signature): Json {
  if (sizeOf(signature, 4) > EXAMPLE_ELEMENTS_MAX) return null;
  const pattern = (index: number) => ((index % 9) + 1) / 10;
  return Object.fromEntries(
    signature.inputs.map((spec) => [spec.name, fill(spec, shapeOf(spec, 4), pattern)]),
  );
}

/** The given examples, and made-up rows of the first one's shape to batch them with. */
export function guessProbes(signature: Signature, examples: Tensors[]): Tensors[] {
  if (sizeOf(signature, VARIABLE_SIZE) > PROBE_ELEMENTS_MAX) return examples;
  const madeUp = patterns.map((pattern) => {
    const entries = signature.inputs.map((spec) => {
      const shape = examples[0]?.[spec.name]?.shape ?? shapeOf(spec, VARIABLE_SIZE);
      return [spec.name, tensorFromJson(fill(spec, shape, pattern), spec.type, spec.name)] as const;
    });
    return Object.fromEntries(entries);
  });
  return [...examples, ...madeUp];
}
