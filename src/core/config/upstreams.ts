import { z } from 'zod';
import { count } from './units.ts';

export const upstreamSettings = z.strictObject({
  url: z.url({ protocol: /^https?$/ }).describe('The base URL that calls are sent under.'),
  limits: z.array(z.string()).default([]).describe('Rates that all hold at once.'),
  concurrency: count.optional().describe('The most calls in flight at once.'),
  headers: z.record(z.string(), z.string()).default({}).describe('Added to every call, such as credentials.'),
});
export type UpstreamSettings = z.output<typeof upstreamSettings>;
