import type { Hono } from 'hono';
import type { Gateway } from '../../gateway.ts';
import { callRoutes } from './call.ts';
import { modelListRoutes } from './model-list.ts';
import { predictionRoutes } from './predictions.ts';

export const nativeRoutes = (gateway: Gateway): Hono[] => [
  callRoutes(gateway),
  predictionRoutes(gateway),
  modelListRoutes(gateway),
];
