import { createHmac } from 'node:crypto';

/** The Standard Webhooks headers, with a signature for each secret so that either side of a rotation verifies. */
export function signedHeaders(id: string, body: Uint8Array, secrets: readonly string[], nowMs: number) {
  const timestamp = String(Math.floor(nowMs / 1000));
  const signatures = secrets.map((secret) => {
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
    return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`;
  });
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') };
}
