// Models and uploaded files, in shapes that suit OpenAI's and Replicate's clients too.
import { z } from 'zod';
import { taskNames } from '../../core/config/models.ts';
import { listFilesSchema } from '../protocols/replicate/files.ts';
import { json, type Operation } from './operation.ts';
import { modelState, pageOf } from './replies.ts';

const tensorSpecs = z.array(
  z.object({
    name: z.string(),
    type: z.string(),
    shape: z
      .array(z.union([z.int(), z.string()]))
      .nullable()
      .describe('A string is a variable dimension.'),
  }),
);

const model = z
  .object({
    name: z.string(),
    version: z.string(),
    task: z.enum([...taskNames, 'custom']).nullable(),
    state: modelState,
    signature: z.object({ inputs: tensorSpecs, outputs: tensorSpecs }).nullable(),
    example: z.unknown().describe('An input that it takes.'),
    id: z.string(),
    object: z.literal('model'),
    created: z.int(),
    owned_by: z.string(),
  })
  .meta({ id: 'Model' });

const version = z
  .object({
    id: z.string(),
    created_at: z.iso.datetime(),
    cog_version: z.string(),
    openapi_schema: z.looseObject({}),
  })
  .meta({ id: 'Version' });

const replicateModel = z
  .object({
    url: z.string(),
    owner: z.string(),
    name: z.string(),
    visibility: z.string(),
    run_count: z.int(),
    latest_version: version,
  })
  .meta({ id: 'ReplicateModel' });

const file = z
  .object({
    id: z.string(),
    name: z.string(),
    content_type: z.string(),
    size: z.int(),
    etag: z.string(),
    checksums: z.object({ sha256: z.string() }),
    metadata: z.looseObject({}),
    created_at: z.iso.datetime(),
    expires_at: z.iso.datetime(),
    urls: z.object({ get: z.string().describe('Give this as a value in an input.') }),
  })
  .meta({ id: 'File' });

export const models: Operation[] = [
  {
    routes: ['GET /v1/models'],
    summary: 'List the models that this key may use',
    replies: {
      200: json(pageOf(replicateModel).extend({ object: z.literal('list'), data: z.array(model) })),
    },
  },
  {
    routes: ['GET /v1/models/{id}', 'GET /v1/models/{owner}/{name}'],
    summary: 'Describe a model',
    replies: { 200: json(model.extend(replicateModel.shape)) },
  },
  {
    routes: ['GET /v1/models/{owner}/{name}/versions'],
    summary: "List a model's one version",
    replies: { 200: json(pageOf(version)) },
  },
  {
    routes: ['GET /v1/models/{owner}/{name}/versions/{version}'],
    summary: 'Describe a version',
    replies: { 200: json(version) },
  },
];

export const files: Operation[] = [
  {
    routes: ['POST /v1/files'],
    summary: 'Upload a file for use in an input',
    body: {
      'multipart/form-data': z.object({
        content: z.string().meta({ format: 'binary' }),
        metadata: z.string().optional().describe('A JSON object.'),
      }),
    },
    replies: { 201: json(file) },
  },
  {
    routes: ['GET /v1/files'],
    summary: "List the caller's files",
    query: listFilesSchema,
    replies: { 200: json(pageOf(file)) },
  },
  { routes: ['GET /v1/files/{id}'], summary: 'Describe a file', replies: { 200: json(file) } },
  { routes: ['DELETE /v1/files/{id}'], summary: 'Delete a file', replies: { 204: {} } },
];
