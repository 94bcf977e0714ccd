import { z } from 'zod';

export const webhookSecrets = z.array(
  z
    .string()
    .regex(/^whsec_[A-Za-z0-9+/]{32,88}={0,2}$/, 'expected "whsec_" and the base64 of 24 to 64 random bytes'),
);

export const webhookSettings = z.strictObject({
  allow: z.array(z.string()).default([]).describe('Private addresses that webhooks and image URLs may name.'),
  secrets: webhookSecrets.default([]).describe('Signing secrets when there are no keys, newest first.'),
});
export type WebhookSettings = z.output<typeof webhookSettings>;
