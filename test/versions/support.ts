import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export function put({ folder }, path, contents) {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  writeFileSync(join(folder, path), contents);
}

export const reload = async (client) => (await client.post('/v1/admin/reload', {}, { prefer: 'wait' })).body;

export const statusOf = async (client, model) =>
  (await client.get('/v1/status')).body.models.find(({ name }) => name === model);
