import type { Hono } from 'hono';
import type { Gateway } from '../gateway.ts';
import { healthRoutes } from './health.ts';
import { jobRoutes } from './jobs.ts';
import { metricsRoutes } from './metrics.ts';
import { statusRoutes } from './status.ts';

export const operationsRoutes = (gateway: Gateway): Hono[] => [
  healthRoutes(gateway),
  statusRoutes(gateway),
  metricsRoutes(gateway),
  jobRoutes(gateway),
];
