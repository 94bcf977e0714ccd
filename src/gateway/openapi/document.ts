// The OpenAPI document, made from the schemas that validate requests.
import { z } from 'zod';
import manifest from '../../../package.json' with { type: 'json' };
import { problemOf } from '../http/reply.ts';
import { aPrediction, operations, predictions, relay } from './native.ts';
import { type Content, fitting, type Operation } from './operation.ts';
import { openAi, openInference, sageMaker } from './protocols.ts';
import { problem } from './replies.ts';
import { files, models } from './resources.ts';

const operationsByTag: Record<string, Operation[]> = {
  Predictions: predictions,
  Models: models,
  Files: files,
  Relay: relay,
  Operations: operations,
  'Open Inference Protocol': openInference,
  OpenAI: openAi,
  SageMaker: sageMaker,
};

const problemErrors: Content = {
  'application/problem+json': fitting(problemOf, problem),
};

/** Each schema that has an `id`, written once. */
const named: Record<string, unknown> = {};

function jsonSchemaOf(schema: z.ZodType): unknown {
  // Wrapped, so that a named schema becomes a reference even at the top.
  const converted = z.toJSONSchema(z.object({ schema }), { io: 'input', unrepresentable: 'any' });
  const { properties, $defs } = JSON.parse(
    JSON.stringify(converted).replaceAll('#/$defs/', '#/components/schemas/'),
  );
  Object.assign(named, $defs);
  return properties.schema;
}

const contentOf = (content: Content) =>
  Object.fromEntries(
    Object.entries(content).map(([type, schema]) => [type, schema ? { schema: jsonSchemaOf(schema) } : {}]),
  );

const parametersIn = (place: string, object: z.ZodObject | undefined) =>
  Object.entries(object?.shape ?? {}).map(([name, schema]) => ({
    name,
    in: place,
    description: schema.description,
    schema: jsonSchemaOf(schema),
  }));

function describe(route: string, tag: string, operation: Operation) {
  const { summary, needs, query, headers, body, replies, errors = problemErrors } = operation;
  const inPath = [...route.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const successes = Object.entries(replies).map(([status, content]) => [
    status,
    { description: 'Success', content: contentOf(content) },
  ]);
  return {
    operationId: route
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join('_'),
    tags: [tag],
    summary,
    description: needs === 'admin' ? 'Needs an admin key.' : undefined,
    security: needs === 'nothing' ? [] : undefined,
    parameters: [...inPath, ...parametersIn('query', query), ...parametersIn('header', headers)],
    requestBody: body && { required: true, content: contentOf(body) },
    responses: {
      ...Object.fromEntries(successes),
      default: {
        description: 'An error. The Sluice-Error header has its stable code.',
        content: contentOf(errors),
      },
    },
  };
}

function pathsOf() {
  const paths: Record<string, Record<string, unknown>> = {};
  for (const [tag, group] of Object.entries(operationsByTag)) {
    for (const operation of group) {
      for (const route of operation.routes) {
        const [method = '', path = ''] = route.split(' ');
        paths[path] = { ...paths[path], [method.toLowerCase()]: describe(route, tag, operation) };
      }
    }
  }
  return paths;
}

const delivery = {
  summary: 'A prediction that has become final, signed as Standard Webhooks are',
  security: [],
  requestBody: { required: true, content: contentOf(aPrediction) },
  responses: { '2XX': { description: 'Delivered' } },
};

export const documentText = JSON.stringify({
  openapi: '3.1.0',
  info: { title: 'Sluice', description: manifest.description, version: manifest.version },
  tags: Object.keys(operationsByTag).map((name) => ({ name })),
  security: [{ key: [] }],
  paths: pathsOf(),
  webhooks: { prediction: { post: delivery } },
  components: {
    securitySchemes: {
      key: { type: 'http', scheme: 'bearer', description: 'Not needed if no keys are configured.' },
    },
    schemas: named,
  },
});
