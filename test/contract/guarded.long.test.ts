// The strictest setting: Redis rather than Valkey, over TLS, as a limited user, with every write replicated.
import { expect, test, vi } from 'vitest';
import { infoOf, preferRedisToValkey, startGuardedRedis, startReplicaOf } from '../fleet/topologies.ts';
import { startSluice } from '../support/sluice.ts';
import { contractSuite } from './suite.ts';

let redis;

async function start() {
  await preferRedisToValkey();
  redis = await startGuardedRedis('p@ss/w:rd%#?');
  await startReplicaOf(redis);
  vi.stubEnv('NODE_EXTRA_CA_CERTS', redis.certificate);
  vi.stubEnv('SLUICE_REDIS_DURABILITY', 'replicated');
  return redis;
}

contractSuite(start, (options) => startSluice('gateway', options));

test('the rights of deploy/sluice.acl were enough', async () => {
  expect(await infoOf(redis, 'valkey_version')).toBeUndefined();
  expect(await redis.client.call('ACL', 'LOG')).toEqual([]);
});
