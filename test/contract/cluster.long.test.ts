import { startCluster } from '../fleet/topologies.ts';
import { startSluice } from '../support/sluice.ts';
import { contractSuite } from './suite.ts';

contractSuite(startCluster, (options) => startSluice('gateway', options));
