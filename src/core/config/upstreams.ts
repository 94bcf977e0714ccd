import { z } from 'zod';
import { limits } from '../limits.ts';
import { isAllowRule } from '../relay/allow.ts';
import type { UpstreamEntry } from '../relay/entry.ts';
import { isConnectionHeader } from '../relay/headers.ts';
import { parseLimit } from '../relay/pacing.ts';
import { MODEL_NAME } from '../relay/pool.ts';
import { vendorNameOf, vendorNames } from '../relay/vendors/index.ts';
import { count, duration, name, size } from '../units.ts';
import { awsSettings } from './aws.ts';

const url = z
  .url({ protocol: /^https?$/ })
  .refine(
    (text) => !/^[^/]*\/\/[^/?]*@|#/.test(text),
    'expected no "#", and credentials in `headers` instead',
  );

/** Kept as written, since that is what status and errors show. */
export const limit = z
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

const limitList = z.array(limit).default([]);
const headers = z.record(headerName, headerValue).default({});
const models = z
  .record(
    z.string().regex(MODEL_NAME, 'expected the name of one model, in ASCII and with no "*" or "|"'),
    z.strictObject({ limits: limitList }),
  )
  .default({});

const endpoint = z.strictObject({
  name: name
    .optional()
    .describe('For status, metrics and the log. By default its place in the list, from 1.'),
  url: url.describe('The base URL that calls are sent under.'),
  headers: headers.describe("Added to every call, over the upstream's own."),
  aws: awsSettings.optional().describe("In place of the upstream's `aws`."),
  limits: limitList.describe('Rates for this endpoint, over all models.'),
  models: models.describe("For the models that it names, in place of the upstream's `models`."),
  concurrency: count.optional().describe('The most calls in flight to this endpoint.'),
  standby: z.boolean().default(false).describe('It is used only while the others are down.'),
});

const nameOf = ({ name }: { name?: string }, index: number) => name ?? String(index + 1);

/** Each permit weighs every endpoint. */
const ENDPOINTS_MAX = 32;

const endpoints = z
  .array(endpoint)
  .min(1)
  .max(ENDPOINTS_MAX)
  .refine(
    (list) => !list.every(({ standby }) => standby) || list.length === 0,
    'expected one that is not a standby',
  )
  .refine((list) => new Set(list.map(nameOf)).size === list.length, 'expected a different name for each');

const fields = z.strictObject({
  url: url
    .optional()
    .describe('The base URL that calls are sent under. Its query, if any, is added to every call.'),
  endpoints: endpoints.optional().describe('In place of `url`: a pool, each with its own quota.'),
  vendor: z
    .enum(vendorNames)
    .optional()
    .describe('Whose rules count a call and read its reply. By default from the host of the first `url`.'),
  limits: limitList.describe(
    'Rates that all hold at once, over all models and endpoints. With none, the rate is learnt.',
  ),
  models: models.describe(
    '`models.NAME.limits` are rates for the calls that name that model, at each endpoint.',
  ),
  concurrency: count.optional().describe('The most calls in flight at once.'),
  headers: headers.describe('Added to every call, such as credentials.'),
  aws: awsSettings
    .optional()
    .describe('`{service, region}`, and `profile` if wanted: signs each send for AWS.'),
  allow: z
    .array(
      z.string().refine(isAllowRule, 'expected a method and a path, such as "POST /v1/chat/completions"'),
    )
    .optional()
    .describe('The only calls that are relayed, each a method and a path. By default, all.'),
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

export const upstreamSettings = fields.superRefine(({ url, endpoints, aws, headers }, context) => {
  for (const own of [{ aws, headers }, ...(endpoints ?? [])].filter((each) => each.aws ?? aws)) {
    if (!Object.keys(own.headers).some((name) => name.toLowerCase() === 'authorization')) continue;
    context.addIssue({
      code: 'custom',
      path: ['aws'],
      message: 'expected this or an `authorization` header, not both',
    });
  }
  if ((url === undefined) !== (endpoints === undefined)) return;
  const message = url ? 'expected this or `endpoints`, not both' : 'missing; expected a URL, or `endpoints`';
  context.addIssue({ code: 'custom', path: ['url'], message });
});
export type UpstreamSettings = z.output<typeof upstreamSettings>;

/** An endpoint's own settings over its upstream's. `limits` and `concurrency` are its own alone. */
export type EndpointSettings = Omit<UpstreamSettings, 'endpoints'> &
  z.output<typeof endpoint> & { name: string };

/** A plain `url` is a pool of one. */
export function endpointsOf({ endpoints, ...upstream }: UpstreamSettings): EndpointSettings[] {
  return (endpoints ?? [endpoint.parse({ url: upstream.url })]).map((own, index) => {
    const headers = [...Object.entries(upstream.headers), ...Object.entries(own.headers)];
    return {
      ...upstream,
      ...own,
      name: nameOf(own, index),
      concurrency: own.concurrency,
      headers: Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value])),
      models: { ...upstream.models, ...own.models },
    };
  });
}

/** What gateways are told of an upstream. It holds no secret. */
export function upstreamEntryOf(name: string, settings: UpstreamSettings): UpstreamEntry {
  const pool = endpointsOf(settings);
  return {
    name,
    limits: settings.limits,
    concurrency: settings.concurrency,
    vendor: pool.map(vendorNameOf)[0],
    allow: settings.allow,
    endpoints: pool.map(({ name, url, standby, limits, concurrency, models }) => ({
      name,
      host: new URL(url).host,
      standby,
      limits,
      concurrency,
      models: Object.fromEntries(Object.entries(models).map(([model, { limits }]) => [model, limits])),
    })),
  };
}
