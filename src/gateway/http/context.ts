// From an HTTP request to the plain data that looking up and submitting take.

import type { Context } from 'hono';
import type { Gateway } from '../gateway.ts';
import type { Access, Caller, SubmitContext } from '../submit/context.ts';
import { authenticate } from './auth.ts';
import { cancelAfterMsOf, idempotencyKeyOf, refuseRelayHeaders, tracingOf } from './headers.ts';
import { heldBodyOf } from './held-body.ts';
import { originOf } from './reply.ts';

/** Throws unless the request has a key. */
export function requireAccess(c: Context, gateway: Gateway): Access {
  return { caller: authenticate(c, gateway), store: gateway.store(c) };
}

export function readSubmitContext(
  c: Context,
  gateway: Gateway,
  caller = authenticate(c, gateway),
): SubmitContext {
  refuseRelayHeaders(c);
  return readRelayContext(c, gateway, caller);
}

/** For the route that reads the relay's own headers. */
export function readRelayContext(c: Context, gateway: Gateway, caller: Caller): SubmitContext {
  return {
    caller,
    store: gateway.store(c),
    config: gateway.config,
    isDraining: gateway.isDraining,
    runStep: gateway.platform.runStep,
    held: heldBodyOf(c, gateway, caller.name),
    origin: originOf(c, gateway),
    idempotencyKey: idempotencyKeyOf(c),
    cancelAfterMs: cancelAfterMsOf(c),
    tracing: tracingOf(c),
    onHangUp: (stop) => gateway.platform.onHangUp(c, stop),
  };
}
