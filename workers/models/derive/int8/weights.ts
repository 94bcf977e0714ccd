// Rounds a matrix of weights to int8, with a scale for each column.

/** Row-major. */
export interface Matrix {
  rows: number;
  columns: number;
  values: Float32Array;
}

export function transposed({ rows, columns, values }: Matrix): Matrix {
  const turned = new Float32Array(values.length);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      turned[column * rows + row] = values[row * columns + column] ?? 0;
    }
  }
  return { rows: columns, columns: rows, values: turned };
}

/** Each row times its factor. */
export function scaledRows(matrix: Matrix, factors: Float32Array): Matrix {
  const values = matrix.values.slice();
  for (let row = 0, at = 0; row < matrix.rows; row++) {
    const factor = factors[row] ?? 1;
    for (let column = 0; column < matrix.columns; column++, at++) values[at] = (values[at] ?? 0) * factor;
  }
  return { ...matrix, values };
}

/**
 * An x86 CPU without VNNI multiplies rows 2k and 2k + 1 by inputs of up to 255, and adds the two in
 * 16 bits, which saturate. So the sum of each such pair is kept within ±128, and each weight within
 * ±127. That costs half a bit, where the usual remedy of ±63 costs one, and it is right on every CPU.
 */
export function columnScales({ rows, columns, values }: Matrix): Float32Array {
  const largest = new Float32Array(columns);
  for (let row = 0; row < rows; row += 2) {
    for (let column = 0, at = row * columns; column < columns; column++, at++) {
      const first = values[at] ?? 0;
      const second = row + 1 < rows ? (values[at + columns] ?? 0) : 0;
      const size = Math.max(Math.abs(first), Math.abs(second), Math.abs(first + second));
      largest[column] = Math.max(largest[column] ?? 0, size);
    }
  }
  // Rounding can add 1 to a pair's 127. The floor keeps a scale from being zero or losing its precision.
  return largest.map((size) => Math.max(size / 127, 2 ** -126));
}

export function quantiseWeights(matrix: Matrix): { levels: Int8Array; scales: Float32Array } {
  const { rows, columns, values } = matrix;
  const scales = columnScales(matrix);
  const levels = new Int8Array(values.length);
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++, at++) {
      levels[at] = Math.round((values[at] ?? 0) / (scales[column] ?? 1));
    }
  }
  return { levels, scales };
}
