import fc from 'fast-check';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { webhookSettings } from '../../src/core/config/webhooks.ts';
import { nextStep, resultOfStatus } from '../../src/core/webhook-retry.ts';
import { signedHeaders } from '../../workers/webhooks/sign.ts';

const seeded = { seed: 3 };
const defaults = webhookSettings.parse({});
const HOUR = 3600_000;
const random = fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true });
const first = { attempts: 1, sinceFirstMs: 0 };

test('signs as the standardwebhooks library does, for any secret and text', () => {
  const secrets = fc
    .uint8Array({ minLength: 24, maxLength: 64 })
    .map((bytes) => `whsec_${Buffer.from(bytes).toString('base64')}`);
  const property = fc.property(
    secrets,
    fc.string({ unit: 'grapheme' }),
    fc.nat(),
    (secret, text, seconds) => {
      const headers = signedHeaders('msg_1', Buffer.from(text), [secret], seconds * 1000 + 999);
      expect(headers['webhook-timestamp']).toBe(String(seconds));
      expect(headers['webhook-signature']).toBe(
        new Webhook(secret).sign('msg_1', new Date(seconds * 1000), text),
      );
    },
  );
  fc.assert(property, seeded);
});

test('only a 2xx is success, and only a 410 ends the retries', () => {
  for (let status = 200; status < 600; status++) {
    const expected = status < 300 ? 'delivered' : status === 410 ? 'failed' : 'pending';
    expect(nextStep(resultOfStatus(status), first, defaults, 0).state, String(status)).toBe(expected);
  }
});

test('by default a dead receiver is tried for a whole day, a few dozen times', () => {
  const property = fc.property(fc.infiniteStream(random), (randoms) => {
    const history = { ...first };
    for (;;) {
      const next = nextStep(resultOfStatus(500), history, defaults, randoms.next().value);
      if (next.state === 'failed') break;
      expect(next.delayMs).toBeLessThanOrEqual(1.25 * HOUR);
      history.attempts++;
      history.sinceFirstMs += next.delayMs;
    }
    expect(history.sinceFirstMs).toBe(24 * HOUR);
    expect(history.attempts).toBeGreaterThanOrEqual(30);
    expect(history.attempts).toBeLessThanOrEqual(36);
  });
  fc.assert(property, seeded);
});

test('jitter spreads deliveries that failed together', () => {
  const delays = [0, 0.5].map((draw) => nextStep(resultOfStatus(500), first, defaults, draw).delayMs);
  expect(delays).toEqual([2000, 2250]);
});

test('Retry-After lengthens a gap, but never shortens it or outlasts retry_for', () => {
  const property = fc.property(fc.double({ min: 0, noNaN: true }), random, (retryAfterMs, draw) => {
    const { delayMs } = nextStep(resultOfStatus(429, retryAfterMs), first, defaults, draw);
    expect(delayMs).toBeGreaterThanOrEqual(Math.max(2000, Math.min(retryAfterMs, 24 * HOUR)));
    expect(delayMs).toBeLessThanOrEqual(24 * HOUR);
  });
  fc.assert(property, seeded);
});
