import { startRedis } from '../support/redis.ts';
import { startWorkerd } from '../support/workerd.ts';
import { contractSuite } from './suite.ts';

contractSuite(startRedis, startWorkerd);
