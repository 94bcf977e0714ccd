// A step that calls an upstream: from the function's value to a relayed call, and from the reply to a value.
import { decodeText, encodeText } from '../../src/core/bytes.ts';
import type { UpstreamEntry } from '../../src/core/catalogue.ts';
import { invalidInput } from '../../src/core/errors.ts';
import { readFields } from '../../src/core/input/fields.ts';
import { encodeJson, type Json, jsonIn } from '../../src/core/json.ts';
import { callHeaders, headerOf } from '../../src/core/relay/headers.ts';
import {
  decodeMessage,
  encodeMessage,
  replyAsOutput,
  type UpstreamReply,
} from '../../src/core/relay/message.ts';
import { mayClimb } from '../../src/core/relay/path.ts';
import { assessCall } from '../../src/core/relay/vendors/assess.ts';
import { clip, describe } from '../../src/core/text.ts';
import { checkCall } from '../../src/gateway/relay/submit.ts';
import type { SubmitContext } from '../../src/gateway/submit/context.ts';
import { type JobRequest, type SubmitResult, submit } from '../../src/gateway/submit/submit.ts';
import type { UpstreamCall } from '../../types/pipeline.d.ts';
import type { Result } from '../pipeline-runner/protocol.ts';

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
const QUOTED_CHARS_MAX = 300;

function requestOf(input: unknown) {
  const fields: UpstreamCall = readFields(input as Json, ['path', 'method', 'headers', 'body']);
  const { path: written = '', body: value, method = value === undefined ? 'GET' : 'POST' } = fields;
  if (typeof written !== 'string' || !/^($|[/?])/.test(written) || mayClimb(written.replace(/\?.*/s, '')))
    throw invalidInput('input.path', 'a path that starts with "/" and has no ".."', describe(written));
  if (!METHODS.includes(String(method).toUpperCase()))
    throw invalidInput('input.method', `one of ${METHODS.join(', ')}`, describe(method));

  const url = new URL(`http://upstream${written}`);
  const headers = new Headers(fields.headers);
  const isJson = value !== undefined && typeof value !== 'string' && !(value instanceof Uint8Array);
  if (isJson && !headers.has('content-type')) headers.set('content-type', 'application/json');
  return {
    method: method.toUpperCase(),
    path: written.startsWith('/') ? url.pathname : '',
    query: url.search.slice(1),
    headers: callHeaders([...headers], undefined),
    body: value instanceof Uint8Array ? value : isJson ? encodeJson(value) : encodeText(String(value ?? '')),
  };
}

export async function submitToUpstream(
  context: SubmitContext,
  { name, vendor = 'generic' }: UpstreamEntry,
  input: unknown,
  terms: Pick<JobRequest, 'pollable' | 'priority'>,
): Promise<SubmitResult> {
  const request = requestOf(input);
  const call = { ...request, ...assessCall(vendor, request), live: false, ownDeadline: true };
  return submit(context, {
    ...(await checkCall(context, name, { ...call, payload: encodeMessage(call) })),
    ...terms,
  });
}

/** An error status fails the step, so that an error's body is never taken for an answer. */
export function resultOfReply(frame: Uint8Array): Result<unknown> {
  const { status, headers, body: text, encoding } = replyAsOutput(frame, '');
  const stored = decodeMessage<UpstreamReply>(frame);
  const parsed = /json/i.test(headerOf(stored.headers, 'content-type') ?? '') ? jsonIn(text) : undefined;
  const body = encoding === 'base64' ? stored.body.slice() : parsed === undefined ? text : parsed;
  if (status < 400) return { output: { status, headers, body } };
  const message = `The upstream answered ${status}: ${clip(decodeText(stored.body), QUOTED_CHARS_MAX)}`;
  return { failure: { code: 'upstream_failed', message, reply: { status, headers, body: body as Json } } };
}
