// What one vendor's rules consist of.
import { type Json, type JsonObject, memberOf } from '../../json.ts';
import type { HeaderList } from '../headers.ts';
import type { Refusal } from '../hints.ts';
import type { Assessment, ReplyHead } from '../message.ts';
import type { Cost, Unit } from '../pacing.ts';
import type { Usage } from '../usage.ts';

export interface ParsedCall {
  /** Decoded. The base URL may hold any of its start, so rules look at its end. */
  path: string;
  /** Empty unless the body is a JSON object. */
  json: JsonObject;
  /** The one that the body names. */
  model?: string;
  /** Estimated tokens. */
  input: number;
}

export interface ParsedReply extends ReplyHead {
  /** The body, if that is short JSON. */
  json?: Json;
  /** The vendor's own words, or nothing. */
  message: string;
  usage?: Usage;
  /** These two are of the call that it answers. */
  model?: string;
  reserved: Cost;
  now: number;
}

export interface Refused {
  refusal: Refusal;
  /** A fixed phrase for status and the log. The vendor's own words may quote a caller. */
  reason: string;
  waitMs?: number;
}

export interface Vendor {
  hosts?: RegExp;
  assess(call: ParsedCall): Assessment;
  /** What its limits counted for a call that was not refused. */
  charge(reply: ParsedReply): Cost;
  refusalOf(reply: ParsedReply): Refused | undefined;
  /** Reply headers that hold a URL for the client to call next. */
  links: string[];
  /** How long its counters run before they are reset, for headers that give what is left and not until when. */
  periodsMs?: Partial<Record<Unit, number>>;
  /** A minute's requests are counted second by second. */
  countsBySecond?: boolean;
}

export const refused = (refusal: Refusal, reason: string, waitMs?: number): Refused => ({
  refusal,
  reason,
  waitMs,
});

export const rateLimited = (waitMs?: number) => refused('rate_limit', 'its rate limit was reached', waitMs);
export const TOO_LARGE = refused('permanent', 'the call is larger than its whole limit');
export const BAD_CREDENTIALS = refused('credentials', 'it does not accept the credentials');
export const NO_CREDIT = refused('quota', 'the account is out of credit');
export const SPEND_LIMIT = refused('quota', 'the account has reached its spend limit');

export function textAt(value: Json | undefined, ...keys: string[]): string {
  const member = keys.reduce(memberOf, value);
  return typeof member === 'string' ? member : '';
}

/** Whether a header states a limit, and the call alone is above it. */
export const isAboveLimit = (headers: HeaderList, name: RegExp, tokens: number): boolean =>
  headers.some(([each, limit]) => name.test(each) && Number(limit) > 0 && tokens > Number(limit));
