// One suite for every gateway and every kind of Redis.
import { beforeAll } from 'vitest';
import { predictionContract } from './predictions.ts';
import { startService } from './service.ts';

export function contractSuite(startRedis, startGateway) {
  const service = {};
  beforeAll(async () => {
    Object.assign(service, await startService(await startRedis(), startGateway));
  });
  predictionContract(service);
}
