import { join } from 'node:path';
import { root, until } from '../support/processes.ts';

export const scripted = (settings = {}) => ({
  source: join(root, 'test/pipelines/scripted.ts'),
  ...settings,
});

export const stepsOf = async (client, id) =>
  (await client.get(`/v1/admin/predictions?parent=${id}`)).body.results;

export const untilSteps = (client, id, count) =>
  until(async () => {
    const steps = await stepsOf(client, id);
    return steps.length === count && steps;
  }, `${count} steps`);

export const statusOf = async (client, name) =>
  (await client.get('/v1/status')).body.models.find((model) => model.name === name);
