import type { Context } from 'hono';
import type { Gateway } from '../../gateway.ts';
import { bearerOf } from '../../http/auth.ts';
import { decodeBody, readBody, readEncodedBody } from '../../http/body.ts';
import { authenticateSigned } from '../../http/signed-caller.ts';
import type { Caller } from '../../submit/context.ts';

/** A key may sign the request or, as SageMaker forwards nothing else, be its custom attributes. */
export async function readCall(c: Context, gateway: Gateway): Promise<{ caller: Caller; body: Uint8Array }> {
  const given = bearerOf(c) ?? c.req.header('x-amzn-sagemaker-custom-attributes');
  const { caller, body } = await authenticateSigned(c, gateway, given, readEncodedBody);
  const decoding = body ? decodeBody(c, gateway, caller.name, body) : readBody(c, gateway, caller.name);
  return { caller, body: await decoding };
}
