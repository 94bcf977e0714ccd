// One suite for every gateway and every kind of Redis.
import { beforeAll } from 'vitest';
import { incidentContract } from './incidents.ts';
import { predictionContract } from './predictions.ts';
import { protocolContract } from './protocols.ts';
import { relayContract } from './relay.ts';
import { startService } from './service.ts';

export function contractSuite(startRedis, startGateway) {
  const service = {};
  beforeAll(async () => {
    Object.assign(service, await startService(await startRedis(), startGateway));
  });
  for (const contract of [predictionContract, relayContract, protocolContract, incidentContract])
    contract(service);
}
