import type { ModelEntry } from '../catalogue.ts';
import type { PayloadFormat } from '../job.ts';
import { parseJson } from '../json.ts';
import { textInputOf } from './fields.ts';
import { readImageInput } from './image.ts';
import { readTensorPayload, rowsIn } from './tensor.ts';
import { readRerankInput, readTextInput } from './text.ts';

/** False where `checkInput` takes the same time for a payload of any size. */
export function parsesInput({ task }: ModelEntry, format: PayloadFormat): boolean {
  return format === 'json' || (format === 'raw' && task !== 'image-classification' && task !== 'custom');
}

/**
 * Refuses an input for whatever the catalogue can tell is wrong with it, and counts its rows.
 * The consumer reads it with the same functions, so what cannot be known here is refused there.
 */
export function checkInput(payload: Uint8Array, format: PayloadFormat, { task, facts }: ModelEntry): number {
  const input = { format, payload };
  if (task === 'embedding' || task === 'text-classification')
    return readTextInput(textInputOf(input)).texts.length;
  if (task === 'rerank') return readRerankInput(textInputOf(input)).documents.length;
  if (task === 'tensor' && facts) {
    const isBatched = facts.maxBatch > 1;
    const { pieces } = readTensorPayload(input, facts.signature, isBatched);
    return Math.max(1, isBatched ? pieces.reduce((rows, feeds) => rows + rowsIn(feeds), 0) : pieces.length);
  }
  if (input.format === 'json') {
    const value = parseJson(input.payload);
    if (task === 'image-classification') readImageInput(value);
  }
  return 1;
}
