// Inputs, and answers in a form that is small enough to keep.

const offsetAt = (index) => index % 1000;

export const inputOf = ({ n, width = 1 }) => Array.from({ length: width }, (_, index) => n + offsetAt(index));

/** A wide answer is kept as its first value, its length, and whether the rest follow from the first. */
export const summaryOf = (y) =>
  y?.length > 1 ? [y[0], y.length, y.every((value, index) => value === y[0] + offsetAt(index))] : y;

export const rightSummary = ({ n, width }, added) => (width ? [n + added, width, true] : [n + added]);
