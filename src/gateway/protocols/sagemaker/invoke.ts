// One invocation, in whichever container's dialect its body is.
import type { Context } from 'hono';
import { SluiceError } from '../../../core/errors.ts';
import { encodeJson, isJsonObject, type Json, parseJson } from '../../../core/json.ts';
import { tensorOf } from '../../../core/tensor/tensor.ts';
import { tensorToJson } from '../../../core/tensor/to-json.ts';
import type { Caller } from '../../http/auth.ts';
import type { Gateway } from '../../gateway.ts';
import { callModel, findModel, taskOf } from '../../submit/models.ts';
import { dot, embed, toUnitLength } from '../../submit/embed.ts';
import { inputOfForm, isForm } from '../../inputs/form.ts';
import { inputOfBody } from '../../inputs/format.ts';
import { infer } from '../open-inference/infer.ts';
import { jsonReply } from '../../http/reply.ts';
import { validate } from '../../http/validation.ts';
import { nativeInputOf, pipelineOutputOf } from './hugging-face.ts';
import { invocationSchema, similaritySchema } from './schemas.ts';

interface Call {
  caller: Caller;
  model: string;
  body: Uint8Array;
}

/** SageMaker would drop Triton's header, so the JSON's length goes in the content type. */
const TRITON_BINARY = 'application/vnd.sagemaker-triton.binary+json;json-header-size=';

async function invokeAsTriton(c: Context, gateway: Gateway, call: Call, headerLength?: string) {
  const reply = await infer(c, gateway, {
    caller: call.caller,
    reference: call.model,
    body: call.body,
    headerLength,
  });
  const type = reply.headerLength ? TRITON_BINARY + reply.headerLength : 'application/json';
  return new Response(reply.body, { headers: { 'content-type': type, ...reply.headers } });
}

async function compareSentences(c: Context, gateway: Gateway, { caller, model }: Call, request: Json) {
  const { source_sentence, sentences } = validate(similaritySchema, request).inputs;
  const { vectors, headers } = await embed(c, gateway, {
    caller,
    model,
    texts: [source_sentence, ...sentences],
  });
  const [source = new Float32Array(), ...others] = vectors.map(toUnitLength);
  const cosines = Float32Array.from(others, (other) => dot(source, other));
  return jsonReply(tensorToJson(tensorOf('float32', [cosines.length], cosines)), 200, headers);
}

const has = (value: Json | undefined, key: string) => isJsonObject(value) && key in value;

export async function invoke(c: Context, gateway: Gateway, call: Call): Promise<Response> {
  const contentType = c.req.header('content-type') ?? '';
  const tritonLength = /sagemaker-triton\.binary\+json;\s*json-header-size=(.*)/i.exec(contentType)?.[1];
  if (tritonLength !== undefined) return invokeAsTriton(c, gateway, call, tritonLength);

  const model = await findModel(c, gateway, call.caller, call.model);
  const isOwnCode = taskOf(model) === 'custom';
  if (!isOwnCode && /^(text\/csv|application\/(x-npy|jsonlines))/i.test(contentType)) {
    throw new SluiceError('unsupported_media_type', 'Content-Type: expected JSON, plain text or an image.');
  }
  let input = isForm(contentType, call.body)
    ? await inputOfForm(contentType, call.body, model)
    : inputOfBody(contentType, call.body);
  const request = input.format === 'json' ? parseJson(input.payload) : null;
  const inputs = isJsonObject(request) ? request.inputs : undefined;
  if (Array.isArray(inputs) && has(inputs[0], 'datatype')) return invokeAsTriton(c, gateway, call);

  // The user's own code gets the body as it came, as it would in a container.
  const invocation = isOwnCode || inputs === undefined ? undefined : validate(invocationSchema, request);
  if (invocation && has(inputs, 'source_sentence')) return compareSentences(c, gateway, call, request);
  if (invocation) input = { format: 'json', payload: encodeJson(nativeInputOf(model, invocation)) };
  const { output, headers } = await callModel(c, gateway, {
    caller: call.caller,
    model: call.model,
    ...input,
  });
  return new Response(pipelineOutputOf(model, output, invocation?.parameters?.top_k), {
    headers: { 'content-type': 'application/json', ...headers },
  });
}
