// OpenAI's routes, and /v1/embeddings. The model list that its clients read is in native/model-list.ts.

import type { Context } from 'hono';
import { uint8ArrayToBase64 } from 'uint8array-extras';
import { z } from 'zod';
import { invalidInput } from '../../../core/errors.ts';
import { parseJson } from '../../../core/json.ts';
import { tensorOf } from '../../../core/tensor/tensor.ts';
import { tensorToJson } from '../../../core/tensor/to-json.ts';
import type { Gateway } from '../../gateway.ts';
import { readBody } from '../../http/body.ts';
import { readSubmitContext } from '../../http/context.ts';
import { EVENT_STREAM } from '../../http/event-stream.ts';
import { jsonReply } from '../../http/reply.ts';
import { validate } from '../../http/validation.ts';
import { type Details, eventSchema, RouteGroup, submitting } from '../../openapi/route-group.ts';
import { embed, packTexts, toUnitLength } from '../../submit/embed.ts';
import { parseReference, resolveReference } from '../../submit/references.ts';
import { completionRequestSchemas, createCompletion } from './completions.ts';
import { openAiError } from './errors.ts';
import { embeddingsRequestSchema } from './schemas.ts';
import { createTranscription, transcriptionRequestSchema } from './transcriptions.ts';

function shortened(vector: Float32Array, dimensions: number): Float32Array {
  if (dimensions > vector.length)
    throw invalidInput('dimensions', `at most this model's ${vector.length}`, `${dimensions}`);
  return toUnitLength(vector.subarray(0, dimensions));
}

export function decodeEmbeddingsRequest(body: Uint8Array) {
  const { input, model, dimensions, encoding_format, prompt_name } = validate(
    embeddingsRequestSchema,
    parseJson(body),
  );
  return { texts: packTexts(input, prompt_name), model, dimensions, encoding_format };
}

async function createEmbeddings(c: Context, gateway: Gateway): Promise<Response> {
  const context = readSubmitContext(c, gateway);
  const body = await readBody(c, gateway, context.caller.name);
  const request = await context.runStep(body.length, decodeEmbeddingsRequest, body);
  const { texts, dimensions, encoding_format } = request;
  const model = await resolveReference(context, parseReference(request.model));
  const { job, headers, vectors } = await embed(context, model, texts);

  const data = vectors.map((whole, index) => {
    const vector = dimensions ? shortened(whole, dimensions) : whole;
    const tensor = tensorOf('float32', [vector.length], vector);
    const embedding = encoding_format === 'base64' ? uint8ArrayToBase64(tensor.bytes) : tensorToJson(tensor);
    return { object: 'embedding', index, embedding };
  });
  const tokens = job.report?.tokens ?? 0;
  const usage = { prompt_tokens: tokens, total_tokens: tokens };
  return jsonReply({ object: 'list', model: request.model, data, usage }, 200, headers);
}

export function openAiRoutes(gateway: Gateway): RouteGroup {
  // JSON Schema cannot see the step that turns one text into a list.
  const input = z.union([z.string(), embeddingsRequestSchema.shape.input]);
  const details = { headers: submitting, body: embeddingsRequestSchema.extend({ input }) };
  const routes = new RouteGroup(
    gateway,
    'OpenAI',
    { reply: 'embeddings', errors: 'openAiError' },
    openAiError,
  );
  const transcribing: Details = {
    headers: submitting,
    body: { 'multipart/form-data': transcriptionRequestSchema },
    reply: { 'application/json': 'transcription', 'text/plain': z.string() },
  };
  routes.add('POST /v1/audio/transcriptions', 'Transcribe speech', transcribing, (c) =>
    createTranscription(c, gateway),
  );
  const completing = (body: z.ZodType): Details => ({
    headers: submitting,
    body,
    reply: { 'application/json': 'completion', [EVENT_STREAM]: eventSchema },
  });
  const { chat, text } = completionRequestSchemas;
  routes.add('POST /v1/chat/completions', 'Continue a chat', completing(chat), (c) =>
    createCompletion(c, gateway, 'chat'),
  );
  routes.add('POST /v1/completions', 'Continue a text', completing(text), (c) =>
    createCompletion(c, gateway, 'text'),
  );
  return routes.add('POST /v1/embeddings', 'Embed texts', details, (c) => createEmbeddings(c, gateway));
}
