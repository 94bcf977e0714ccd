import type { Hono } from 'hono';
import { dashboardRoutes } from '../dashboard/routes.ts';
import type { Gateway } from '../gateway.ts';
import { openApiRoutes } from '../openapi/routes.ts';
import { healthRoutes } from './health.ts';
import { jobRoutes } from './jobs.ts';
import { metricsRoutes } from './metrics.ts';
import { statusRoutes } from './status.ts';

export const operationsRoutes = (gateway: Gateway): Hono[] => [
  healthRoutes(gateway),
  statusRoutes(gateway),
  metricsRoutes(gateway),
  jobRoutes(gateway),
  dashboardRoutes(),
  openApiRoutes(),
];
