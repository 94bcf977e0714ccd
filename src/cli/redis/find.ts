import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Environment } from '../../core/config/config.ts';
import { SetupError } from '../../core/errors.ts';

export async function findRedisServer({
  environment,
}: {
  installDir: string;
  environment: Environment;
}): Promise<string> {
  const candidates = (environment.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => [join(folder, 'valkey-server'), join(folder, 'redis-server')]);
  const found = candidates.find(existsSync);
  if (!found) throw new SetupError('Install valkey-server or redis-server.');
  return found;
}
