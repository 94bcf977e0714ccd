import type { ModelEntry } from '../../../core/catalogue.ts';
import { limits } from '../../../core/limits.ts';
import { decodeFrame } from '../../../core/tensor/frame.ts';
import { numberOf } from '../../../core/versions.ts';
import type { SubmitContext } from '../../submit/context.ts';
import { callModel } from '../../submit/models.ts';
import { DEFAULT_NUMBER, findLoadedModel, folderNumberIn } from '../../submit/references.ts';
import type { ReplyHeaders } from '../../submit/reply-headers.ts';
import { interfaceOf, payloadOf, signatureOf } from './interface.ts';
import { decodeRawInference } from './raw-request.ts';
import { decodeInference, type InferOptions } from './request.ts';
import { encodeInferReply, isAllBinary, wantedOutputs } from './response.ts';
import { countInference } from './statistics.ts';

export interface InferCall {
  /** A name or a version. */
  reference: string;
  /** The version as the path gave it. */
  version?: string;
  body: Uint8Array;
  /** As the caller wrote it. */
  headerLength: string | undefined;
}

export interface InferReply {
  body: Uint8Array;
  /** Set if binary tensors follow the JSON. */
  headerLength?: number;
  headers: ReplyHeaders;
}

/** Checking binary tensors is at least this many times quicker than parsing as many bytes of JSON. */
const BINARY_SPEED = 16;

export function decodeInferCall(body: Uint8Array, headerLength: string | undefined, model: ModelEntry) {
  const signature = signatureOf(model);
  const { feeds, ...options } =
    headerLength === '0' ? decodeRawInference(body, interfaceOf(model)) : decodeInference(body, headerLength);
  // A misspelt output is refused before it costs a run.
  const outputNames = options.outputs && signature?.outputs.map(({ name }) => name);
  if (outputNames) wantedOutputs(options, outputNames);
  return { options, input: payloadOf(model, feeds) };
}

export const encodeFrameAsReply = (
  frame: Uint8Array,
  model: ModelEntry,
  options: InferOptions,
  number: string,
) => encodeInferReply(model, options, decodeFrame(frame).tensors, number);

export async function infer(context: SubmitContext, call: InferCall): Promise<InferReply> {
  const { reference, body, headerLength } = call;
  const model = await findLoadedModel(context, reference, context.config.server.max_wait);
  const parsed = Math.max(Number(headerLength ?? body.length) || 0, body.length / BINARY_SPEED);
  const { options, input } = await context.runStep(parsed, decodeInferCall, body, headerLength, model);

  const { priority = 0, timeout: timeoutUs } = options.parameters ?? {};
  const { job, output, headers } = await callModel(context, {
    model: reference,
    ...input,
    reply: 'tensors',
    priority: priority > 1 ? 'low' : 'high',
    timeoutMs: timeoutUs ? Math.min(timeoutUs / 1000, limits.deadlineMsMax) : undefined,
  });
  countInference(context.store, job);
  // Two folders may hold the same files, and the reply names the one that was asked for.
  const asked = reference === model.version && folderNumberIn(call.version ?? '');
  const number = asked || (numberOf(model, job.report?.version ?? '') ?? DEFAULT_NUMBER);
  const encoded = output.length / (isAllBinary(options) ? BINARY_SPEED : 1);
  return { ...(await context.runStep(encoded, encodeFrameAsReply, output, model, options, number)), headers };
}
