import { decodeExactly } from '../../core/bytes.ts';
import { invalidInput } from '../../core/errors.ts';

export function strictText(bytes: Uint8Array, field: string, expected = 'UTF-8 text'): string {
  try {
    return decodeExactly(bytes);
  } catch {
    throw invalidInput(field, expected, 'other bytes');
  }
}
