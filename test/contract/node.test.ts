import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { contractSuite } from './suite.ts';

contractSuite(startRedis, (options) => startSluice('gateway', options));
