import { z } from 'zod';
import { parseAllowance } from '../address.ts';
import { count, duration } from '../units.ts';

export const webhookSecrets = z.array(
  z
    .string()
    .regex(/^whsec_[A-Za-z0-9+/]{32,88}={0,2}$/, 'expected "whsec_" and the base64 of 24 to 64 random bytes'),
);

const allowance = z
  .string()
  .refine(parseAllowance, 'expected a host, host:port or range, such as "10.0.0.5:9000" or "10.0.0.0/8"');

export const webhookSettings = z.strictObject({
  allow: z.array(allowance).default([]).describe('Private addresses that webhooks and image URLs may name.'),
  secrets: webhookSecrets.default([]).describe('Signing secrets when there are no keys, newest first.'),
  concurrency: count.default(32).describe('Attempts in flight to one destination, among all senders.'),
  timeout: duration
    .refine((ms) => ms <= 300_000, 'expected at most "5min"')
    .prefault('15s')
    .describe('How long a receiver has to answer.'),
  retry_delay: duration.prefault('2s').describe('The gap before the first retry. It doubles, up to an hour.'),
  retry_for: duration.prefault('24h').describe('How long after its first attempt a delivery is retried.'),
});
export type WebhookSettings = z.output<typeof webhookSettings>;
