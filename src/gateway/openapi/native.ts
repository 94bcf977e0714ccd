// Sluice's own routes.
import { z } from 'zod';
import { predictionOf } from '../../core/prediction.ts';
import { recentJobsSchema, summaryOf } from '../operations/jobs.ts';
import { activityOf } from '../operations/metrics.ts';
import { statusOf } from '../operations/status.ts';
import { createPredictionSchema, listPredictionsSchema } from '../protocols/native/schemas.ts';
import { type Content, json, jsonFrom, type Operation } from './operation.ts';
import { activity, jobSummary, pageOf, prediction, status } from './replies.ts';

const header = (description: string) => z.string().optional().describe(description);
const waiting = z.object({ Prefer: header('`wait`, or `wait=SECONDS`: hold the reply for the result.') });

export const submitting = z.object({
  'Cancel-After': header('A deadline: seconds, or a duration such as `1h30m`.'),
  'Idempotency-Key': header('Sending it again gives the same job.'),
});

export const plainInput: Content = {
  'text/plain': z.string(),
  'application/octet-stream': null,
  'multipart/form-data': z.looseObject({}),
};

export const aPrediction = jsonFrom(predictionOf, prediction);
const saying = (...words: [string, ...string[]]) => json(z.object({ status: z.enum(words) }));

export const predictions: Operation[] = [
  {
    routes: [
      'POST /v1/predictions',
      'POST /v1/models/{owner}/{name}/predictions',
      'POST /v1/deployments/{owner}/{name}/predictions',
    ],
    summary: 'Create a prediction',
    headers: waiting.extend(submitting.shape),
    body: json(createPredictionSchema),
    replies: { 201: aPrediction },
  },
  {
    routes: ['GET /v1/predictions'],
    summary: "List the caller's predictions, newest first",
    query: listPredictionsSchema,
    replies: { 200: json(pageOf(prediction)) },
  },
  {
    routes: ['GET /v1/predictions/{id}'],
    summary: 'Poll a prediction',
    headers: waiting,
    replies: { 200: aPrediction },
  },
  {
    routes: ['POST /v1/predictions/{id}/cancel'],
    summary: 'Cancel a prediction',
    replies: { 200: aPrediction },
  },
  {
    routes: ['POST /v1/predictions/{id}/redeliver'],
    summary: 'Send its webhook again',
    replies: { 200: aPrediction },
  },
  {
    routes: ['POST', 'PUT'].flatMap((method) => [
      `${method} /predictions/{name}`,
      `${method} /predictions/{name}/{version}`,
    ]),
    summary: 'Call a model: the body is the input, and the reply is the output',
    headers: submitting,
    body: { ...json(z.looseObject({})), ...plainInput },
    replies: { 200: json(z.unknown()) },
  },
];

const relayed = (methods: string[], body?: Content): Operation => ({
  routes: methods.map((method) => `${method} /relay/{upstream}/{path}`),
  summary: "Call an upstream at its pace, and get its own reply. Sluice's errors have a Sluice-Error header",
  headers: submitting.extend({
    Prefer: header('`respond-async`: get a 202 and a prediction instead.'),
    'Sluice-Webhook': header('Where to post the prediction once it is final.'),
  }),
  body,
  replies: { 202: { ...aPrediction, '*/*': null }, '2XX': { '*/*': null } },
  errors: { '*/*': null },
});

export const relay = [
  relayed(['GET', 'DELETE']),
  relayed(['POST', 'PUT', 'PATCH'], { ...json(z.unknown()), '*/*': null }),
];

const open: Operation[] = [
  { routes: ['GET /healthz'], summary: 'Whether the gateway is alive', replies: { 200: saying('alive') } },
  {
    routes: ['GET /readyz'],
    summary: 'Whether the service can serve',
    query: z.object({
      workers: z.literal('optional').optional().describe('Ask only whether jobs can be stored.'),
    }),
    replies: { 200: saying('ready', 'accepting') },
  },
  { routes: ['GET /'], summary: 'The dashboard', replies: { 200: { 'text/html': z.string() } } },
  { routes: ['GET /openapi.json'], summary: 'This document', replies: { 200: json(z.looseObject({})) } },
];

const forAdmins: Operation[] = [
  {
    routes: ['GET /v1/status'],
    summary: 'Models, slices, upstreams and deaths',
    replies: { 200: jsonFrom(statusOf, status) },
  },
  {
    routes: ['GET /metrics'],
    summary: 'Metrics for Prometheus',
    replies: { 200: { 'text/plain': z.string() } },
  },
  {
    routes: ['GET /v1/admin/activity'],
    summary: "The totals behind the dashboard's charts",
    replies: { 200: jsonFrom(activityOf, activity) },
  },
  {
    routes: ['GET /v1/admin/predictions'],
    summary: 'The latest predictions of all keys',
    query: recentJobsSchema,
    replies: { 200: json(z.object({ results: z.array(jobSummary) })) },
  },
  {
    routes: ['POST /v1/admin/predictions/{id}/cancel'],
    summary: "Cancel any key's prediction",
    replies: { 200: jsonFrom(summaryOf, jobSummary) },
  },
  {
    routes: ['POST /v1/admin/predictions/{id}/redeliver'],
    summary: "Send any key's webhook again",
    replies: { 200: jsonFrom(summaryOf, jobSummary) },
  },
  {
    routes: ['POST /v1/admin/reload'],
    summary: 'Have every worker host read its settings again',
    replies: { 202: saying('reloading') },
  },
];

export const operations: Operation[] = [
  ...open.map((operation) => ({ ...operation, needs: 'nothing' as const })),
  ...forAdmins.map((operation) => ({ ...operation, needs: 'admin' as const })),
];
