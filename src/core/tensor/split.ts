import { elementCount, stringOffsets, type Tensors } from './tensor.ts';

/** Views of `counts` rows each. Null unless every tensor has exactly that many rows in all. */
export function splitRows(tensors: Tensors, counts: number[]): Tensors[] | null {
  const total = counts.reduce((sum, count) => sum + count, 0);
  const parts: Tensors[] = counts.map(() => ({}));
  for (const [name, { type, shape, bytes }] of Object.entries(tensors)) {
    const [rows, ...inner] = shape;
    if (rows !== total) return null;
    const offsets = type === 'string' ? stringOffsets(bytes) : null;
    const offsetOf = (row: number) =>
      offsets ? offsets[row * elementCount(inner)] : (row * bytes.length) / total;
    let row = 0;
    for (const [index, part] of parts.entries()) {
      const count = counts[index] ?? 0;
      part[name] = {
        type,
        shape: [count, ...inner],
        bytes: bytes.subarray(offsetOf(row), offsetOf(row + count)),
      };
      row += count;
    }
  }
  return parts;
}
