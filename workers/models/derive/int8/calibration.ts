// Chooses how an input of matrix products is rounded, from samples of it. No choice can clip a value,
// since each row is scaled to its own range when the model runs; a poor one only loses precision.
import { columnScales, type Matrix, scaledRows } from './weights.ts';

export interface Rounding {
  /** The uint8 level that stands for 0. Lower where inputs are mostly positive, as after GELU. */
  zeroPoint: number;
  /** SmoothQuant's: input channel j is divided by this, and row j of the weights is multiplied by it. */
  channelScales?: Float32Array;
}

const ZERO_POINTS = Array.from({ length: 29 }, (_, index) => 16 + 8 * index);
/** Rescaling takes a pass over the input on every run, so it must leave at most this share of the error. */
const WORTH_RESCALING = 0.7;
/** A channel that the samples hardly used may be used by other inputs. As a share of the mean channel. */
const CHANNEL_FLOOR = 0.5;

const sum = (values: ArrayLike<number>) => Array.from(values).reduce((total, value) => total + value, 0);

const rowsOf = ({ rows, columns, values }: Matrix) =>
  Array.from({ length: rows }, (_, row) => values.subarray(row * columns, (row + 1) * columns));

function summarise(values: Float32Array): { low: number; high: number; squares: number } {
  let [low, high, squares] = [0, 0, 0];
  for (let at = 0; at < values.length; at++) {
    const value = values[at] ?? 0;
    if (value < low) low = value;
    if (value > high) high = value;
    squares += value * value;
  }
  return { low, high, squares };
}

const squares = (arrays: Float32Array[]) => sum(arrays.map((values) => summarise(values).squares));

/** `error` is the sum of the squares of the rows' steps. */
function fitZeroPoint(rows: Float32Array[]): { zeroPoint: number; error: number } {
  const ranges = rows.map(summarise);
  return ZERO_POINTS.map((zeroPoint) => ({
    zeroPoint,
    error: sum(ranges.map(({ low, high }) => Math.max(high / (255 - zeroPoint), -low / zeroPoint) ** 2)),
  })).reduce((best, next) => (next.error < best.error ? next : best));
}

function withFloor(sizes: Float32Array): Float32Array {
  const floor = (CHANNEL_FLOOR * sum(sizes)) / sizes.length || 1;
  return sizes.map((size) => Math.max(size, floor));
}

/** The largest magnitude of each channel. */
function inputSizes(rows: Float32Array[]): Float32Array {
  const sizes = new Float32Array(rows[0]?.length ?? 0);
  for (const row of rows) {
    for (let at = 0; at < row.length; at++) sizes[at] = Math.max(sizes[at] ?? 0, Math.abs(row[at] ?? 0));
  }
  return withFloor(sizes);
}

/** The largest weight that each channel is multiplied by. */
function weightSizes(weights: Matrix[]): Float32Array {
  const sizes = new Float32Array(weights[0]?.rows ?? 0);
  for (const matrix of weights) {
    for (const [at, { low, high }] of rowsOf(matrix).map(summarise).entries()) {
      sizes[at] = Math.max(sizes[at] ?? 0, high, -low);
    }
  }
  return withFloor(sizes);
}

function divided(rows: Float32Array[], scales: Float32Array): Float32Array[] {
  return rows.map((row) => {
    const copy = row.slice();
    for (let at = 0; at < copy.length; at++) copy[at] = (copy[at] ?? 0) / (scales[at] ?? 1);
    return copy;
  });
}

/** In proportion to the squared error of the outputs, taking each rounding as noise of its step's size. */
function expectedError(rows: Float32Array[], weights: Matrix[]): number {
  const fromInputs = fitZeroPoint(rows).error * squares(weights.map(({ values }) => values));
  return fromInputs + squares(rows) * squares(weights.map(columnScales));
}

const finiteRows = (matrices: Matrix[]) =>
  matrices.flatMap(rowsOf).filter((row) => Number.isFinite(summarise(row).squares));

/** `samples` holds the input's rows in each of several runs. `weights` are all that it is multiplied by. */
export function calibrate(samples: Matrix[], weights: Matrix[]): Rounding {
  const fitted = finiteRows(samples.filter((_, index) => index % 2 === 0));
  const unseen = finiteRows(samples.filter((_, index) => index % 2 === 1));
  if (fitted.length === 0 || unseen.length === 0) return { zeroPoint: 128 };

  const ofWeights = weightSizes(weights);
  const scalesFor = (rows: Float32Array[]) =>
    inputSizes(rows).map((size, at) => Math.sqrt(size / (ofWeights[at] ?? 1)));
  // Judged on rows that it was not fitted to, or it would always seem to help.
  const trial = scalesFor(fitted);
  const rescaled = weights.map((matrix) => scaledRows(matrix, trial));
  const isWorthIt =
    expectedError(divided(unseen, trial), rescaled) < WORTH_RESCALING * expectedError(unseen, weights);

  const rows = [...fitted, ...unseen];
  if (!isWorthIt) return { zeroPoint: fitZeroPoint(rows).zeroPoint };
  const channelScales = scalesFor(rows);
  return { zeroPoint: fitZeroPoint(divided(rows, channelScales)).zeroPoint, channelScales };
}
