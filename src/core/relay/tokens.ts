// Guessing a call's tokens from its request.
import { decodeText } from '../bytes.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';
import { type HeaderList, headerOf, isEncoded } from './headers.ts';
import type { Cost } from './pacing.ts';

export const CHARACTERS_PER_TOKEN = 4;
/** An inline picture or file is charged by what it shows, not by the length of its base64. */
const ATTACHMENT_TOKENS = 1500;
const attachment = /^(data:[\w/.+-]+;base64,|[\w+/-]{2000})/;
/** For a completion that does not say how long it may be. */
const OUTPUT_TOKENS_DEFAULT = 256;

export function costOf(input: number, output: number): Cost {
  return { requests: 1, tokens: input + output, 'input tokens': input, 'output tokens': output };
}

export const amount = (value: Json | undefined): number | undefined =>
  typeof value === 'number' && value >= 0 && value <= Number.MAX_SAFE_INTEGER ? Math.ceil(value) : undefined;

function tokensInText(text: string): number {
  let wide = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7ff) wide++;
  return Math.ceil((text.length - wide) / CHARACTERS_PER_TOKEN) + wide;
}

/** A number counts as one, since lists of them are token ids. So does each key, for the markup around it. */
export function tokensIn(value: Json): number {
  if (typeof value === 'string') return attachment.test(value) ? ATTACHMENT_TOKENS : tokensInText(value);
  if (Array.isArray(value)) return value.reduce<number>((sum, item) => sum + tokensIn(item), 0);
  return isJsonObject(value) ? Object.keys(value).length + tokensIn(Object.values(value)) : 1;
}

/** For a body that is not a JSON object. */
export function tokensInBytes(headers: HeaderList, body: Uint8Array): number {
  // Compressed text comes to about a byte a token.
  if (isEncoded(headers)) return body.length;
  return /^text\/|json/i.test(headerOf(headers, 'content-type') ?? '') ? tokensInText(decodeText(body)) : 0;
}

export const maxTokensOf = (request: JsonObject): number | undefined =>
  amount(request.max_completion_tokens ?? request.max_output_tokens ?? request.max_tokens);

/** The longest that one of a call's answers may be, or a guess at it. */
export function outputAllowed(request: JsonObject): number {
  return maxTokensOf(request) ?? ('messages' in request || 'prompt' in request ? OUTPUT_TOKENS_DEFAULT : 0);
}
