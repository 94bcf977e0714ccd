// The inputs that every split is measured on.

import { type Reading, requireInput } from '../../../bulk/row.ts';
import { openSource } from '../../../bulk/source.ts';
import { SetupError } from '../../../core/errors.ts';
import { isJsonObject, stringifyJson } from '../../../core/json.ts';
import { quote } from '../../../core/text.ts';

/** Enough for a real mix of lengths, and little to hold in memory. */
const SAMPLES_MAX = { count: 10_000, bytes: 128 * 2 ** 20 };
/** Steps through a sorted file so that even a short run meets short and long inputs alike. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

export async function readSamples(input: string | undefined, reading: Reading): Promise<string[]> {
  const { name, example } = reading.model;
  if (input === undefined) {
    if (!isJsonObject(example) || Object.keys(example).length === 0) {
      throw new SetupError(`${quote(name)} has no example. Give a file of sample inputs after its name.`);
    }
    reading.note("Measuring on the model's example. A file of real inputs gives a truer answer.");
    return [stringifyJson(example)];
  }
  const samples: { body: string; place: number }[] = [];
  let bytes = 0;
  for await (const row of openSource(input, reading).rows) {
    const body = stringifyJson(requireInput(row));
    bytes += body.length;
    samples.push({ body, place: (samples.length * GOLDEN_RATIO) % 1 });
    if (samples.length >= SAMPLES_MAX.count || bytes >= SAMPLES_MAX.bytes) break;
  }
  if (samples.length === 0) throw new SetupError('The input has no rows.');
  return samples.sort((a, b) => a.place - b.place).map(({ body }) => body);
}
