import { z } from 'zod';
import { limits } from '../limits.ts';
import { isConnectionHeader } from '../relay/headers.ts';
import { parseLimit } from '../relay/pacing.ts';
import { vendorNames } from '../relay/vendors/index.ts';
import { count, duration, size } from '../units.ts';

const url = z
  .url({ protocol: /^https?$/ })
  .refine(
    (text) => !/^[^/]*\/\/[^/?]*@|#/.test(text),
    'expected no "#", and credentials in `headers` instead',
  );

/** Kept as written, since that is what status and errors show. */
const limit = z
  .string()
  .refine(
    parseLimit,
    'expected a limit such as "20/s", "10/10s", "200000 tokens/min" or "8000 output tokens/min"',
  );

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, "expected a header's name")
  .refine((name) => !isConnectionHeader(name.toLowerCase()), 'this header belongs to the connection');
const headerValue = z.string().regex(/^[\t -~]*$/, 'expected one line of ASCII text');

export const upstreamSettings = z.strictObject({
  url: url.describe('The base URL that calls are sent under. Its query, if any, is added to every call.'),
  vendor: z
    .enum(vendorNames)
    .optional()
    .describe('Whose rules count a call and read its reply. By default from the host of `url`.'),
  limits: z.array(limit).default([]).describe('Rates that all hold at once. With none, the rate is learnt.'),
  concurrency: count.optional().describe('The most calls in flight at once.'),
  headers: z
    .record(headerName, headerValue)
    .default({})
    .describe('Added to every call, such as credentials.'),
  margin: duration
    .optional()
    .describe("How much calls' travel times may differ. By default 4% of each window, from 30 ms to 1 s."),
  timeout: duration
    .refine((ms) => ms <= 86_400_000, 'expected at most "1d"')
    .prefault('10min')
    .describe('The longest that one send may take, to the end of its reply.'),
  max_reply: size
    .refine((bytes) => bytes <= limits.resultBytesMax, 'expected at most "128MiB"')
    .prefault('32MiB')
    .describe('The largest reply body, streamed or not.'),
  max_attempts: count.default(4).describe('Failed sends before a call is given up. A 429 is not one.'),
  max_refusals: count.default(20).describe('429s before a call is given up.'),
  max_pause: duration
    .prefault('5min')
    .describe('The longest `Retry-After` or reset time that is waited out.'),
  safe_to_repeat: z
    .boolean()
    .default(false)
    .describe('A POST or PATCH may be sent again when the upstream may already have acted on it.'),
});
export type UpstreamSettings = z.output<typeof upstreamSettings>;
