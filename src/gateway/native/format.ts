import { decodeText } from '../../core/bytes.ts';
import { isJsonObject, parseJson } from '../../core/json.ts';

function holdsJsonObject(body: Uint8Array): boolean {
  try {
    return isJsonObject(parseJson(body));
  } catch {
    return false;
  }
}

/**
 * Clients mislabel bodies: curl calls everything a form, and `fetch` calls JSON plain text. Taking JSON
 * for text would give a wrong answer in silence, so a body that looks like JSON is read as JSON.
 */
export function formatOf(contentType = '', body: Uint8Array): 'json' | 'raw' {
  if (/[/+]json\b/i.test(contentType)) return 'json';
  const opening = decodeText(body.subarray(0, 256)).trimStart();
  if (/^text\//i.test(contentType)) return opening.startsWith('{') && holdsJsonObject(body) ? 'json' : 'raw';
  return /^(\{|\[\s*["{[])/.test(opening) ? 'json' : 'raw';
}
