import { limits } from '../../../core/limits.ts';
import { decodeFrame } from '../../../core/tensor/frame.ts';
import type { SubmitContext } from '../../submit/context.ts';
import { callModel, findModel } from '../../submit/models.ts';
import type { ReplyHeaders } from '../../submit/reply-headers.ts';
import { interfaceOf, payloadOf, signatureOf } from './interface.ts';
import { decodeRawInference } from './raw-request.ts';
import { decodeInference } from './request.ts';
import { encodeInferReply, wantedOutputs } from './response.ts';
import { countInference } from './statistics.ts';

export interface InferCall {
  /** A name or a version. */
  reference: string;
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

export async function infer(context: SubmitContext, call: InferCall): Promise<InferReply> {
  const { reference, body, headerLength } = call;
  const model = await findModel(context, reference);
  const signature = signatureOf(model);
  const inference =
    headerLength === '0' ? decodeRawInference(body, interfaceOf(model)) : decodeInference(body, headerLength);
  // A misspelt output is refused before it costs a run.
  const outputNames = inference.outputs && signature?.outputs.map(({ name }) => name);
  if (outputNames) wantedOutputs(inference, outputNames);

  const { priority = 0, timeout: timeoutUs } = inference.parameters ?? {};
  const { job, output, headers } = await callModel(context, {
    model: reference,
    ...payloadOf(model, inference.feeds),
    reply: 'tensors',
    priority: priority > 1 ? 'low' : 'high',
    timeoutMs: timeoutUs ? Math.min(timeoutUs / 1000, limits.deadlineMsMax) : undefined,
  });
  countInference(context.store, job);
  return { ...encodeInferReply(model, inference, decodeFrame(output).tensors), headers };
}
