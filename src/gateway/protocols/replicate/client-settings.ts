import { SluiceError } from '../../../core/errors.ts';
import type { JsonObject } from '../../../core/json.ts';

/**
 * With `fileEncodingStrategy: "data-uri"`, version 1.4.0 of the JavaScript client sends its own settings as
 * the input. They hold the API key, which must not be stored, echoed or handed to a model.
 */
export function refuseClientSettings(input: JsonObject | JsonObject[]): void {
  if (!('baseUrl' in input && ('auth' in input || 'fileEncodingStrategy' in input))) return;
  throw new SluiceError(
    'invalid_input',
    'input: got the settings of a Replicate client instead of an input. Remove `fileEncodingStrategy: "data-uri"` from the client.',
    { field: 'input' },
  );
}
