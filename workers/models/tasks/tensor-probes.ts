// Made-up inputs for a graph of which only the signature is known.
import type { Json } from '../../../src/core/json.ts';
import { tensorFromJson } from '../../../src/core/tensor/from-json.ts';
import {
  elementCount,
  mapTensors,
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
  (index) => 0.5 - Math.cos(3 * index) / 2.5,
  () => 0,
  (index) => 30 * Math.sin(7 * index + 4),
];
/** One for each pattern. They differ in length and in how many pieces any separator would cut them into. */
const texts = [
  'text',
  `Two or three Words\tof 42.5 né 猫\r\nand ${[...'!"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~'].map((mark) => `a${mark}${mark} b`).join('')}`,
  '',
  '1',
];

/** `turn` picks among the texts, or the values that the input is known to take. */
function element({ type, categories }: TensorSpec, value: number, turn: number): Json {
  if (categories) return categories[turn % categories.length] ?? null;
  if (type === 'string') return texts[turn] ?? '';
  if (type === 'bool') return value > 0.5;
  return type.startsWith('float') ? Math.round(value * 100) / 100 : Math.round(Math.abs(value));
}

function shapeOf({ shape, features }: TensorSpec, variableSize: number): number[] {
  return (features ? [1, features.length] : (shape ?? [''])).map((dim, axis) =>
    typeof dim === 'number' ? dim : axis === 0 ? 1 : variableSize,
  );
}

const sizeOf = ({ inputs }: Signature, variableSize: number) =>
  inputs.reduce((sum, spec) => sum + elementCount(shapeOf(spec, variableSize)), 0);

function fill(spec: TensorSpec, shape: number[], pattern: (index: number) => number, turn = 0): Json {
  let index = 0;
  const nest = ([length, ...inner]: number[]): Json =>
    length === undefined ? element(spec, pattern(index++), turn) : Array.from({ length }, () => nest(inner));
  return nest(shape);
}

export function guessExample(signature: Signature): Json {
  if (sizeOf(signature, 4) > EXAMPLE_ELEMENTS_MAX) return null;
  const { inputs } = signature;
  const isRecord = inputs.length > 1 && inputs.every(({ shape }) => shape?.length === 2 && shape[1] === 1);
  const pattern = (index: number) => ((index % 9) + 1) / 10;
  return Object.fromEntries(
    signature.inputs.flatMap(
      (spec) =>
        spec.features?.map((name, index) => [name, element(spec, pattern(index), 0)]) ?? [
          [spec.name, fill(spec, isRecord ? [] : shapeOf(spec, 4), pattern)],
        ],
    ),
  );
}

/** The given examples, and made-up rows of the first one's shape to batch them with. */
export function guessProbes(signature: Signature, examples: Tensors[]): Tensors[] {
  if (sizeOf(signature, VARIABLE_SIZE) > PROBE_ELEMENTS_MAX) return examples;
  const [example] = examples;
  const madeUp = patterns.map((pattern, turn) => {
    const entries = signature.inputs.map((spec) => {
      const shape = example?.[spec.name]?.shape ?? shapeOf(spec, VARIABLE_SIZE);
      const { bytes } = tensorFromJson(fill(spec, shape, pattern, turn), spec.type, spec.name);
      return [spec.name, { type: spec.type, shape, bytes }] as const;
    });
    return Object.fromEntries(entries);
  });
  const isFloat = ({ type }: Pick<TensorSpec, 'type'>) => type.startsWith('float');
  if (!example || signature.inputs.every(isFloat) || !signature.inputs.some(isFloat))
    return [...examples, ...madeUp];
  // An encoder may refuse every made-up category, so these keep the example's and vary only its floats.
  const varied = madeUp.map((feeds) =>
    mapTensors(feeds, (tensor, name) => (isFloat(tensor) ? tensor : (example[name] ?? tensor))),
  );
  return [...examples, ...madeUp, ...varied];
}
