import type { Context } from 'hono';
import { secretsOf } from '../../../core/config/keys.ts';
import { SluiceError } from '../../../core/errors.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate, bearerOf } from '../../http/auth.ts';
import { decodeBody, readBody, readEncodedBody } from '../../http/body.ts';
import type { Caller } from '../../submit/context.ts';
import { parseSignature, verifySignature } from './signature.ts';

/**
 * The caller, and the body that a signature covers. AWS's clients cannot send a bearer token, so a key
 * may also sign the request or, as SageMaker forwards nothing else, be its custom attributes.
 */
export async function readCall(c: Context, gateway: Gateway): Promise<{ caller: Caller; body: Uint8Array }> {
  const keys = Object.entries(gateway.config.keys);
  const signature = parseSignature(c.req.header('authorization'));
  const key = keys.find(([name]) => name === signature?.keyName)?.[1];
  if (signature && key) {
    const body = await readEncodedBody(c, gateway, signature.keyName);
    const header = (name: string) => c.req.header(name);
    const request = { method: c.req.method, url: new URL(c.req.url), header, body };
    const verified = secretsOf(key).map((each) =>
      verifySignature(request, signature, each, Date.now()).then(() => each),
    );
    const secret = await Promise.any(verified).catch(({ errors }: AggregateError) =>
      Promise.reject(errors[0]),
    );
    return {
      caller: authenticate(c, gateway, secret),
      body: await decodeBody(c, gateway, signature.keyName, body),
    };
  }

  const given = bearerOf(c) ?? c.req.header('x-amzn-sagemaker-custom-attributes');
  if (signature && !given && keys.length > 0) {
    const message =
      "The access key id must be the name of a Sluice key, and the secret access key that key's secret.";
    throw new SluiceError('unauthorized', message);
  }
  const caller = authenticate(c, gateway, given);
  return { caller, body: await readBody(c, gateway, caller.name) };
}
