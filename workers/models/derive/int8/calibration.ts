// Chooses how an input of matrix products is rounded, from samples of it. No choice can clip a value,
// since each row is scaled to its own range when the model runs; a poor one only loses precision.
import { columnScales, type Matrix, scaledRows } from './weights.ts';

export interface Rounding {
  /** The uint8 level that stands for 0. Lower where inputs are mostly positive, as after GELU. */
  zeroPoint: number;
  /** SmoothQuant's: input channel j is divided by this, and row j of the weights is multiplied by it. */
  channelScales?: Float32Array;
}

export const UNCALIBRATED: Rounding = { zeroPoint: 128 };

const ZERO_POINTS = Array.from({ length: 29 }, (_, index) => 16 + 8 * index);
/** Rescaling takes a pass over the input on every run, so it must leave at most this share of the error. */
const WORTH_RESCALING = 0.7;
/** A channel that the samples hardly used may be used by other inputs. As a share of the mean channel. */
const CHANNEL_FLOOR = 0.5;

const sum = (values: ArrayLike<number>) => Array.from(values).reduce((total, value) => total + value, 0);
const squares = (values: Float32Array) => values.reduce((total, value) => total + value * value, 0);

const rowsOf = ({ rows, columns, values }: Matrix) =>
  Array.from({ length: rows }, (_, row) => values.subarray(row * columns, (row + 1) * columns));

function rangeOf(row: Float32Array): { low: number; high: number } {
  let [low, high] = [0, 0];
  for (const value of row) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return { low, high };
}

/** The best zero point, and the sum of the squares of the steps that the rows then have. */
function fitZeroPoint(rows: Float32Array[]): { zeroPoint: number; steps: number } {
  const ranges = rows.map(rangeOf);
  return ZERO_POINTS.map((zeroPoint) => ({
    zeroPoint,
    steps: sum(ranges.map(({ low, high }) => Math.max(high / (255 - zeroPoint), -low / zeroPoint) ** 2)),
  })).reduce((best, next) => (next.steps < best.steps ? next : best));
}

function withFloor(sizes: Float32Array): Float32Array {
  const floor = (CHANNEL_FLOOR * sum(sizes)) / sizes.length || 1;
  return sizes.map((size) => Math.max(size, floor));
}

function fitChannelScales(rows: Float32Array[], weights: Matrix[]): Float32Array {
  const inputs = new Float32Array(weights[0]?.rows ?? 0);
  const factors = inputs.slice();
  for (const row of rows) {
    for (let at = 0; at < row.length; at++) inputs[at] = Math.max(inputs[at] ?? 0, Math.abs(row[at] ?? 0));
  }
  for (const matrix of weights) {
    for (const [at, { low, high }] of rowsOf(matrix).map(rangeOf).entries()) {
      factors[at] = Math.max(factors[at] ?? 0, high, -low);
    }
  }
  const weightSizes = withFloor(factors);
  return withFloor(inputs).map((size, at) => Math.sqrt(size / (weightSizes[at] ?? 1)));
}

const divided = (rows: Float32Array[], scales: Float32Array) =>
  rows.map((row) => row.map((value, at) => value / (scales[at] ?? 1)));

/** In proportion to the squared error of the outputs, taking each rounding as noise of its step's size. */
function expectedError(rows: Float32Array[], weights: Matrix[]): number {
  const fromInputs = fitZeroPoint(rows).steps * sum(weights.map(({ values }) => squares(values)));
  const fromWeights = sum(rows.map(squares)) * sum(weights.map((matrix) => squares(columnScales(matrix))));
  return fromInputs + fromWeights;
}

/** `samples` holds the input's rows in each of several runs. `weights` are all that it is multiplied by. */
export function calibrate(samples: Matrix[], weights: Matrix[]): Rounding {
  const finiteRows = (matrices: Matrix[]) =>
    matrices.flatMap(rowsOf).filter((row) => row.every(Number.isFinite));
  const fitted = finiteRows(samples.filter((_, index) => index % 2 === 0));
  const unseen = finiteRows(samples.filter((_, index) => index % 2 === 1));
  if (fitted.length === 0 || unseen.length === 0) return UNCALIBRATED;

  // Judged on rows that it was not fitted to, or it would always seem to help.
  const trial = fitChannelScales(fitted, weights);
  const rescaledError = expectedError(
    divided(unseen, trial),
    weights.map((matrix) => scaledRows(matrix, trial)),
  );
  const rows = [...fitted, ...unseen];
  if (!(rescaledError < WORTH_RESCALING * expectedError(unseen, weights))) {
    return { zeroPoint: fitZeroPoint(rows).zeroPoint };
  }
  const channelScales = fitChannelScales(rows, weights);
  return { zeroPoint: fitZeroPoint(divided(rows, channelScales)).zeroPoint, channelScales };
}
