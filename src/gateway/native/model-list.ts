import { Hono } from 'hono';
import { type HostStatus, type ModelEntry, modelHealth } from '../../core/catalogue.ts';
import { authenticate } from '../auth.ts';
import type { Gateway } from '../gateway.ts';
import { mayUseModel } from '../models.ts';
import { jsonReply } from '../reply.ts';

function describeModel({ name, version, task, facts }: ModelEntry, hosts: HostStatus[]) {
  return {
    name,
    version,
    task,
    state: modelHealth(hosts, name).state,
    signature: facts?.signature ?? null,
    example: facts?.example ?? null,
  };
}

export function modelListRoutes(gateway: Gateway): Hono {
  return new Hono().get('/v1/models', async (c) => {
    const caller = authenticate(c, gateway);
    const { models, hosts } = await gateway.store(c).catalogue(0);
    const data = models
      .filter(({ name }) => mayUseModel(caller, name))
      .map((model) => describeModel(model, hosts));
    return jsonReply({ object: 'list', data });
  });
}
