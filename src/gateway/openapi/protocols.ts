// Other servers' protocols, each with its own shape of error.
import { z } from 'zod';
import { datatypes } from '../protocols/open-inference/datatypes.ts';
import {
  modelConfiguration,
  modelMetadata,
  repositoryEntry,
  serverMetadata,
} from '../protocols/open-inference/metadata.ts';
import { inferRequestSchema, repositoryIndexSchema } from '../protocols/open-inference/schemas.ts';
import { openAiErrorOf } from '../protocols/openai/errors.ts';
import { embeddingsRequestSchema } from '../protocols/openai/schemas.ts';
import { invocationSchema } from '../protocols/sagemaker/schemas.ts';
import { plainInput, submitting } from './native.ts';
import { fitting, json, jsonFrom, type Operation } from './operation.ts';

const [name, whole] = [z.string(), z.int()];
const port = z.object({ name, datatype: z.enum(datatypes), shape: z.array(whole) });
const configured = z.array(z.object({ name, data_type: z.string(), dims: z.array(whole) }));
const underModel = (method: string, path: string) => [
  `${method} /v2/models/{name}${path}`,
  `${method} /v2/models/{name}/versions/{version}${path}`,
];

const inferReply = z.object({
  model_name: name,
  model_version: z.string(),
  id: z.string().optional(),
  outputs: z.array(port.extend({ data: z.array(z.unknown()) })),
});

const statistics = z.object({
  name,
  version: z.string(),
  inference_count: whole,
  execution_count: whole,
  inference_stats: z.record(z.string(), z.object({ count: whole, ns: z.number() })),
});

const entry = z.object({ name, version: z.string(), state: z.string(), reason: z.string().optional() });

const underV2: Operation[] = [
  {
    routes: underModel('POST', '/infer'),
    summary: 'Run a model on tensors',
    headers: submitting.extend({
      'Inference-Header-Content-Length': whole
        .optional()
        .describe("The JSON's length, if binary tensors follow it."),
    }),
    body: { ...json(inferRequestSchema), 'application/octet-stream': null },
    replies: { 200: { ...json(inferReply), 'application/octet-stream': null } },
  },
  {
    routes: ['GET /v2'],
    summary: 'Describe the server',
    replies: {
      200: jsonFrom(
        () => serverMetadata,
        z.object({ name, version: z.string(), extensions: z.array(z.string()) }),
      ),
    },
  },
  {
    routes: ['GET /v2/health/live', 'GET /v2/health/ready'],
    summary: 'Health',
    needs: 'nothing',
    replies: { 200: json(z.object({ live: z.literal(true), ready: z.literal(true).optional() })) },
  },
  {
    routes: underModel('GET', ''),
    summary: "A model's inputs and outputs",
    replies: {
      200: jsonFrom(
        modelMetadata,
        z.object({
          name,
          versions: z.array(z.string()),
          platform: z.string(),
          inputs: z.array(port),
          outputs: z.array(port),
        }),
      ),
    },
  },
  {
    routes: underModel('GET', '/config'),
    summary: "A model's configuration, as Triton gives it",
    replies: {
      200: jsonFrom(
        modelConfiguration,
        z.object({
          name,
          platform: z.string(),
          max_batch_size: whole,
          input: configured,
          output: configured,
        }),
      ),
    },
  },
  {
    routes: underModel('GET', '/ready'),
    summary: 'Whether a model can serve',
    replies: { 200: json(z.object({ name, ready: z.literal(true) })) },
  },
  {
    routes: ['GET /v2/models/stats', ...underModel('GET', '/stats')],
    summary: 'Statistics, as Triton gives them',
    replies: { 200: json(z.object({ model_stats: z.array(statistics) })) },
  },
  {
    routes: ['POST /v2/repository/index'],
    summary: 'List the models',
    body: json(repositoryIndexSchema),
    replies: { 200: json(z.array(fitting(repositoryEntry, entry))) },
  },
];

const openInferenceErrors = json(z.object({ error: z.string() }));
export const openInference = underV2.map((operation) => ({ ...operation, errors: openInferenceErrors }));

const { input: texts } = embeddingsRequestSchema.shape;
const embedding = z.object({
  object: z.literal('embedding'),
  index: whole,
  embedding: z.union([z.array(z.union([z.number(), z.enum(['NaN', 'Infinity', '-Infinity'])])), z.base64()]),
});

const openAiError = z.object({
  message: z.string(),
  type: z.string(),
  param: z.string().nullable(),
  code: z.string(),
});

export const openAi: Operation[] = [
  {
    routes: ['POST /v1/embeddings'],
    summary: 'Embed texts',
    headers: submitting,
    // JSON Schema cannot see the step that turns one text into a list.
    body: json(embeddingsRequestSchema.extend({ input: z.union([z.string(), texts]) })),
    replies: {
      200: json(
        z.object({
          object: z.literal('list'),
          model: name,
          data: z.array(embedding),
          usage: z.object({ prompt_tokens: whole, total_tokens: whole }),
        }),
      ),
    },
    errors: json(z.object({ error: fitting(openAiErrorOf, openAiError) })),
  },
];

const withMessage = json(z.object({ message: z.string() }));
const invocation = {
  headers: submitting,
  body: { ...json(z.union([invocationSchema, inferRequestSchema, z.looseObject({})])), ...plainInput },
  replies: { 200: { ...json(z.unknown()), 'application/vnd.sagemaker-triton.binary+json': null } },
  errors: withMessage,
};

export const sageMaker: Operation[] = [
  {
    routes: ['GET /ping', 'POST /ping'],
    summary: 'Whether the service can serve',
    needs: 'nothing',
    replies: { 200: json(z.object({ status: z.literal('Healthy') })) },
    errors: withMessage,
  },
  {
    routes: ['POST /invocations'],
    summary: 'Call the default model',
    query: z.object({ model_name: name.optional().describe('Call this one instead.') }),
    ...invocation,
  },
  {
    routes: ['POST /models/{name}/invoke', 'POST /endpoints/{name}/invocations'],
    summary: 'Call a model',
    ...invocation,
  },
];
