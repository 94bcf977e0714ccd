// What a call costs in tokens: guessed from the request, then read from the reply.
import { decodeText } from '../bytes.ts';
import { isJsonObject, type Json, type JsonObject, parseJson } from '../json.ts';
import { type HeaderList, headerOf, isEncoded, isEventStream } from './headers.ts';
import type { Cost } from './pacing.ts';

const CHARACTERS_PER_TOKEN = 4;
/** An inline picture or file is charged by what it shows, not by the length of its base64. */
const ATTACHMENT_TOKENS = 1500;
const attachment = /^(data:[\w/.+-]+;base64,|[\w+/-]{2000})/;
/** For a completion that does not say how long it may be. */
const OUTPUT_TOKENS_DEFAULT = 256;

export function costOf(input: number, output: number): Cost {
  return { requests: 1, tokens: input + output, 'input tokens': input, 'output tokens': output };
}

function objectIn(source: Uint8Array | string): JsonObject | undefined {
  try {
    const value = parseJson(source);
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

const amount = (value: Json | undefined) =>
  typeof value === 'number' && value >= 0 && value <= Number.MAX_SAFE_INTEGER ? Math.ceil(value) : undefined;

function tokensInText(text: string): number {
  let wide = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7ff) wide++;
  return Math.ceil((text.length - wide) / CHARACTERS_PER_TOKEN) + wide;
}

/** A number counts as one, since lists of them are token ids. So does each key, for the markup around it. */
function tokensIn(value: Json): number {
  if (typeof value === 'string') return attachment.test(value) ? ATTACHMENT_TOKENS : tokensInText(value);
  if (Array.isArray(value)) return value.reduce<number>((sum, item) => sum + tokensIn(item), 0);
  return isJsonObject(value) ? Object.keys(value).length + tokensIn(Object.values(value)) : 1;
}

function outputAllowed(request: JsonObject): number {
  const stated = amount(request.max_completion_tokens ?? request.max_output_tokens ?? request.max_tokens);
  const isCompletion = 'messages' in request || 'prompt' in request;
  return (stated ?? (isCompletion ? OUTPUT_TOKENS_DEFAULT : 0)) * (amount(request.n) || 1);
}

function estimate(headers: HeaderList, body: Uint8Array): [input: number, output: number] {
  // Compressed text comes to about a byte a token.
  if (isEncoded(headers)) return [body.length, 0];
  const request = body.length > 0 && objectIn(body);
  if (request) return [tokensIn(request), outputAllowed(request)];
  return [
    /^text\/|json/i.test(headerOf(headers, 'content-type') ?? '') ? tokensInText(decodeText(body)) : 0,
    0,
  ];
}

/** What to reserve. `stated` is the caller's own figure for the whole call. */
export function estimateCost(headers: HeaderList, body: Uint8Array, stated?: number): Cost {
  const [input, output] = estimate(headers, body);
  if (stated === undefined) return costOf(input, output);
  return costOf(Math.max(0, stated - output), Math.min(stated, output));
}

function usagesIn(headers: HeaderList, text: string): JsonObject[] {
  const documents = isEventStream(headers)
    ? text.split(/[\r\n]+/).map((line) => line.replace(/^data:/, ''))
    : [text];
  return documents
    .filter((document) => /"usage"\s*:\s*\{/.test(document))
    .flatMap((document) => {
      const event = objectIn(document);
      return [event, event?.message, event?.response].map((part) => isJsonObject(part) && part.usage);
    })
    .filter(isJsonObject);
}

/** What a whole OpenAI-style or Anthropic-style reply says that it cost. In a stream, later figures replace earlier. */
export function reportedCost(headers: HeaderList, body: Uint8Array): Cost | undefined {
  if (!/json|event-stream/i.test(headerOf(headers, 'content-type') ?? '')) return undefined;
  const newestFirst = usagesIn(headers, decodeText(body)).reverse();
  const latest = (name: string) =>
    newestFirst.map((usage) => amount(usage[name])).find((value) => value !== undefined);
  const prompt = latest('prompt_tokens') ?? latest('input_tokens');
  const output = latest('completion_tokens') ?? latest('output_tokens') ?? 0;
  const total = latest('total_tokens');
  if (prompt === undefined && total === undefined) return undefined;
  const input =
    prompt === undefined ? (total ?? 0) - output : prompt + (latest('cache_creation_input_tokens') ?? 0);
  // Some vendors count reasoning in the total alone.
  return costOf(Math.max(0, input), Math.max(output, (total ?? 0) - input));
}
