import type { Hono } from 'hono';
import type { Gateway } from '../gateway.ts';
import { openInferenceRoutes } from '../open-inference/routes.ts';
import { openAiRoutes } from '../openai/routes.ts';
import { replicateRoutes } from '../replicate/routes.ts';
import { sageMakerRoutes } from '../sagemaker/routes.ts';
import { callRoutes } from './call.ts';
import { modelListRoutes } from './model-list.ts';
import { predictionRoutes } from './predictions.ts';

export const nativeRoutes = (gateway: Gateway): Hono[] => [
  callRoutes(gateway),
  predictionRoutes(gateway),
  modelListRoutes(gateway),
  replicateRoutes(gateway),
  openInferenceRoutes(gateway),
  openAiRoutes(gateway),
  ...sageMakerRoutes(gateway),
];
