// AWS's clients cannot send a bearer token, so a key may sign the request instead.
import type { Context } from 'hono';
import { secretsOf } from '../../core/config/keys.ts';
import { SluiceError } from '../../core/errors.ts';
import type { Gateway } from '../gateway.ts';
import type { Caller } from '../submit/context.ts';
import { authenticate } from './auth.ts';
import { parseSignature, verifySignature } from './aws-signature.ts';
import type { readBody } from './body.ts';

/** `given` is a key that came in some other way. `body` is set if it had to be read to check a signature. */
export async function authenticateSigned(
  c: Context,
  gateway: Gateway,
  given: string | undefined,
  read: typeof readBody,
): Promise<{ caller: Caller; body?: Uint8Array }> {
  const { keys } = gateway.config;
  const signature = parseSignature(c.req.header('authorization'));
  const key = signature && Object.hasOwn(keys, signature.keyName) ? keys[signature.keyName] : undefined;
  if (signature && key) {
    const body = await read(c, gateway, signature.keyName);
    const header = (name: string) => c.req.header(name);
    const request = { method: c.req.method, url: new URL(c.req.url), header, body };
    const verified = secretsOf(key).map((each) =>
      verifySignature(request, signature, each, Date.now()).then(() => each),
    );
    const secret = await Promise.any(verified).catch(({ errors }: AggregateError) =>
      Promise.reject(errors[0]),
    );
    return { caller: authenticate(c, gateway, secret), body };
  }

  if (signature && !given && Object.keys(keys).length > 0) {
    const message =
      "The access key id must be the name of a Sluice key, and the secret access key that key's secret.";
    throw new SluiceError('unauthorized', message);
  }
  return { caller: authenticate(c, gateway, given) };
}
