// What a reply says that its call used. The vendors' names for this do not clash, so all are read everywhere.
import { base64ToString } from 'uint8array-extras';
import { decodeText } from '../bytes.ts';
import { isJsonObject, type JsonObject, jsonIn, memberOf } from '../json.ts';
import { headerOf, isEventStream } from './headers.ts';
import type { UpstreamReply } from './message.ts';
import { amount, CHARACTERS_PER_TOKEN } from './tokens.ts';

export interface Usage {
  input: number;
  output: number;
  /** Anthropic's and Bedrock's prompt caches. What was written is part of `input`, and what was read is not. */
  cacheWritten: number;
  cacheRead: number;
}

const holders = ['usage', 'usageMetadata', 'amazon-bedrock-invocationMetrics'];
const mentionsUsage = new RegExp(`"(${holders.join('|')})"\\s*:\\s*\\{`);

const fields = {
  input: [
    ...['prompt_tokens', 'input_tokens', 'total_input_tokens'],
    ...['promptTokenCount', 'inputTokens', 'inputTokenCount'],
  ],
  output: [
    ...['completion_tokens', 'output_tokens', 'total_output_tokens'],
    ...['candidatesTokenCount', 'outputTokens', 'outputTokenCount'],
  ],
  total: ['total_tokens', 'totalTokenCount'],
  toolInput: ['toolUsePromptTokenCount'],
  cacheWritten: ['cache_creation_input_tokens', 'cacheWriteInputTokens', 'cacheWriteInputTokenCount'],
  cacheRead: ['cache_read_input_tokens', 'cacheReadInputTokens', 'cacheReadInputTokenCount'],
};

/** A message of AWS's event stream is its length, its headers' length, a checksum, headers, payload and checksum. */
function lastAwsEvent(body: Uint8Array): string {
  const view = new DataView(body.buffer, body.byteOffset, body.length);
  let last = body.subarray(0, 0);
  for (let at = 0; at + 16 <= body.length && view.getUint32(at) >= 16; at += view.getUint32(at)) {
    last = body.subarray(at + 12 + view.getUint32(at + 4), at + view.getUint32(at) - 4);
  }
  const payload = decodeText(last);
  const wrapped = /"bytes"\s*:\s*"((?:[\w+/]{4})*(?:[\w+/]{2}==|[\w+/]{3}=)?)"/.exec(
    payload.slice(0, 65_536),
  );
  return wrapped?.[1] ? base64ToString(wrapped[1]) : payload;
}

function documentsIn({ headers, body }: UpstreamReply): string[] {
  const type = headerOf(headers, 'content-type') ?? '';
  if (/amazon\.eventstream/i.test(type)) return [lastAwsEvent(body)];
  if (!/json|event-stream/i.test(type)) return [];
  const text = decodeText(body);
  return isEventStream(headers) ? text.split(/[\r\n]+/).map((line) => line.replace(/^data:/, '')) : [text];
}

function reportsIn(reply: UpstreamReply): JsonObject[] {
  const inHeader = (side: string) => Number(headerOf(reply.headers, `x-amzn-bedrock-${side}-token-count`));
  const inBody = documentsIn(reply)
    .filter((document) => mentionsUsage.test(document))
    // Without `alt=sse`, Gemini streams one list.
    .flatMap((document) => jsonIn(document) ?? [])
    .flatMap((event) => [event, ...['message', 'response', 'interaction'].map((key) => memberOf(event, key))])
    .flatMap((part) => holders.map((holder) => memberOf(part, holder)));
  return [
    { inputTokens: inHeader('input'), outputTokens: inHeader('output') },
    ...inBody.filter(isJsonObject),
  ];
}

/** Reads a whole reply. In a stream, later figures replace earlier. */
export function usageIn(reply: UpstreamReply): Usage | undefined {
  const newestFirst = reportsIn(reply).reverse();
  function latest(field: keyof typeof fields): number | undefined {
    for (const report of newestFirst) {
      const name = fields[field].find((each) => amount(report[each]) !== undefined);
      if (name) return amount(report[name]);
    }
    return undefined;
  }
  const [prompt, total] = [latest('input'), latest('total')];
  if (prompt === undefined && total === undefined) return undefined;
  const [output = 0, toolInput = 0] = [latest('output'), latest('toolInput')];
  const [cacheWritten = 0, cacheRead = 0] = [latest('cacheWritten'), latest('cacheRead')];
  const input = prompt === undefined ? Math.max(0, (total ?? 0) - output) : prompt + toolInput + cacheWritten;
  // Some vendors count reasoning in the total alone.
  return { input, output: Math.max(output, (total ?? 0) - input - cacheRead), cacheWritten, cacheRead };
}

const generatedText =
  /"(?:content|reasoning_content|refusal|arguments|text)"\s*:\s*"([^"\\]*(?:\\.[^"\\]*)*)"/g;

/** A guess at the output of one of OpenAI's streams, which states no usage unless it is asked to. */
export function streamedTokensIn(reply: UpstreamReply): number | undefined {
  if (!isEventStream(reply.headers)) return undefined;
  const parts = documentsIn(reply)
    .filter((event) => event.includes('"choices"'))
    .flatMap((event) => [...event.matchAll(generatedText)].flatMap(([, text]) => text || []));
  // Most events hold one token, and a few hold many.
  const tokens = parts.reduce(
    (sum, text) => sum + Math.max(1, Math.floor(text.length / CHARACTERS_PER_TOKEN)),
    0,
  );
  return tokens || undefined;
}
