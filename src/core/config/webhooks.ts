import { z } from 'zod';
import { parseAllowance } from '../address.ts';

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
});
export type WebhookSettings = z.output<typeof webhookSettings>;
