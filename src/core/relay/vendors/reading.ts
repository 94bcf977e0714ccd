// What a reply means, by its vendor's rules.
import { jsonIn } from '../../json.ts';
import { quotasOf, retryAfterMsOf, type UpstreamQuota } from '../hints.ts';
import type { ReplyHead, UpstreamReply, UpstreamRequest } from '../message.ts';
import type { Cost, Limit } from '../pacing.ts';
import { costOf } from '../tokens.ts';
import { streamedTokensIn, type Usage, usageIn } from '../usage.ts';
import { type VendorName, vendors } from './index.ts';
import { BAD_CREDENTIALS, type ParsedReply, type Refused, rateLimited, refused, textAt } from './vendor.ts';

export interface Sent {
  call: Pick<UpstreamRequest, 'method' | 'model' | 'quota'>;
  reserved: Cost;
  /** Those that the call was paced by. */
  limits: readonly Limit[];
  maxPauseMs: number;
}

export interface Reading extends Partial<Refused> {
  /** What the call really used, if the reply says. */
  usage?: Usage;
  /** A guess from its text, where a stream does not say. */
  streamedTokens?: number;
  /** What the vendor's limits counted. */
  charged: Cost;
  /** A token limit has only an estimate of this call to go by. */
  lacksUsage: boolean;
}

/** Vendors' errors are far shorter. */
const ERROR_BYTES_MAX = 65_536;

function refusalOf(vendor: VendorName, reply: ParsedReply, maxPauseMs: number): Partial<Refused> {
  const byStatus = reply.status === 429 ? rateLimited() : reply.status === 401 ? BAD_CREDENTIALS : undefined;
  const found = vendors[vendor].refusalOf(reply) ?? byStatus;
  const waitMs = retryAfterMsOf(reply.headers, reply.now) ?? found?.waitMs;
  const isLong = vendor !== 'generic' && found?.refusal === 'rate_limit' && (waitMs ?? 0) > maxPauseMs;
  return isLong
    ? refused('quota', 'its quota is spent for longer than max_pause', waitMs)
    : { ...found, waitMs };
}

/** What a reply's headers say is left. */
export function readQuotas(
  vendor: VendorName,
  { headers }: ReplyHead,
  sent: Sent,
  now: number,
): UpstreamQuota[] {
  return quotasOf(headers, now, sent.maxPauseMs, (unit) => {
    const periodMs = vendors[vendor].periodsMs?.[unit];
    const windows = sent.limits.filter((limit) => limit.unit === unit).map(({ windowMs }) => windowMs);
    // Using a configured limit fully also leaves nothing, and its meter knows better when there is room again.
    return periodMs && windows.length > 0 ? Math.min(periodMs, ...windows) / 10 : periodMs;
  });
}

/** The reply's body must be whole, and not compressed. */
export function readReply(vendor: VendorName, reply: UpstreamReply, sent: Sent, now: number): Reading {
  const { status, headers, body } = reply;
  const mayRefuse = (status >= 400 || vendor === 'github') && body.length <= ERROR_BYTES_MAX;
  // Gemini puts a stream's error in a list.
  const [json] = mayRefuse ? [jsonIn(body)].flat() : [];
  const message = textAt(json, 'error', 'message') || textAt(json, 'message');
  const { method, model, quota } = sent.call;
  // A stored response or a batch repeats its usage to whoever fetches it.
  const runsModel = vendor === 'generic' || (method === 'POST' && !quota);
  const usage = runsModel ? usageIn(reply) : undefined;
  const parsed = { status, headers, json, message, usage, model, reserved: sent.reserved, now };
  const refusal = refusalOf(vendor, parsed, sent.maxPauseMs);
  const charged = refusal.refusal ? costOf(0, 0) : vendors[vendor].charge(parsed);
  const isCounted =
    runsModel && sent.reserved.tokens > 0 && sent.limits.some(({ unit }) => unit !== 'requests');
  const streamedTokens = runsModel && !usage ? streamedTokensIn(reply) : undefined;
  return { ...refusal, usage, streamedTokens, charged, lacksUsage: status < 300 && isCounted && !usage };
}
