import { decodeExactly } from '../../core/bytes.ts';
import { invalidInput } from '../../core/errors.ts';
import { stringOffsets, type Tensor } from '../../core/tensor/tensor.ts';

export function strictText(bytes: Uint8Array, field: string, expected = 'UTF-8 text'): string {
  try {
    return decodeExactly(bytes);
  } catch {
    throw invalidInput(field, expected, 'other bytes');
  }
}

/** The elements of a BYTES tensor, which JSON can carry only if they are UTF-8. */
export function textsOf({ bytes }: Tensor, field: string, expected?: string): string[] {
  const offsets = stringOffsets(bytes) ?? [];
  return offsets
    .slice(1)
    .map((end, index) => strictText(bytes.subarray((offsets[index] ?? 0) + 4, end), field, expected));
}
