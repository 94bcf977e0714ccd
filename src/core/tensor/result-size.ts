// The bound on a result, applied as early as it can be known.
import { SluiceError } from '../errors.ts';
import { limits } from '../limits.ts';
import { counted, formatBytes } from '../text.ts';
import { elementCount, type Tensors } from './tensor.ts';

/** `size` completes "The result is". */
export function resultTooLarge(size: string): SluiceError {
  const bound = formatBytes(limits.resultBytesMax);
  return new SluiceError(
    'result_too_large',
    `The result is ${size}, above the bound of ${bound}. Send fewer rows in each request.`,
  );
}

export const bytesIn = (tensors: Tensors): number =>
  Object.values(tensors).reduce((sum, { bytes }) => sum + bytes.length, 0);

/** Refuses outputs by their shapes and types, before any time is spent on encoding them. */
export function checkResultSize(outputs: Tensors): void {
  const bytes = bytesIn(outputs);
  if (bytes <= limits.resultBytesMax) return;
  const elements = Object.values(outputs).reduce((sum, { shape }) => sum + elementCount(shape), 0);
  throw resultTooLarge(`${counted(elements, 'value')} in ${formatBytes(bytes)}`);
}
