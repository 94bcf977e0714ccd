// A stored input, as a person or a program would read it.
import { decodeExactly } from '../../core/bytes.ts';
import type { PayloadFormat } from '../../core/job.ts';
import { encodeJson } from '../../core/json.ts';
import { tensorsToJson } from '../../core/prediction.ts';
import { requestAsInput } from '../../core/relay/message.ts';

export const whyInputIsGone =
  'An input is kept while its job is unfinished or has ended in an error, if queue.keep_inputs is on and there is room (queue.max_bytes).';

function typeOfRaw(payload: Uint8Array): string {
  try {
    decodeExactly(payload);
    return 'text/plain; charset=utf-8';
  } catch {
    return 'application/octet-stream';
  }
}

export function presentInput(payload: Uint8Array, format: PayloadFormat): { type: string; body: Uint8Array } {
  if (format === 'raw') return { type: typeOfRaw(payload), body: payload };
  const type = 'application/json';
  if (format === 'json') return { type, body: payload };
  return { type, body: encodeJson(format === 'http' ? requestAsInput(payload) : tensorsToJson(payload)) };
}
