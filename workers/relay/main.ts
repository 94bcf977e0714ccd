import { LeasePool } from '../../src/queue/leases/lease-pool.ts';
import { Counters } from '../../src/queue/redis/counters.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import type { RelayStart } from '../process/messages.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import { RelayLoop } from './relay-loop.ts';
import { createUpstream, type Upstream } from './upstream.ts';

runAsChild<RelayStart>('relay', process.env, ({ redis, workerId, upstreams }, log, tracer) => {
  const link = connectRedis(redis, log);
  const counters = new Counters(link);
  const served = Object.entries(upstreams).map(([name, settings]) =>
    createUpstream(name, settings, counters, log, tracer),
  );
  const relay = new LeasePool(link, workerId, {
    targets: () => served.map(({ target }) => target),
    loopFor: (lease) =>
      new RelayLoop(lease, served.find(({ target }) => target === lease.target) as Upstream),
    onAlive: () => tellSupervisor({ type: 'alive' }),
  });
  return {
    async stop() {
      await relay.stop();
      await counters.flush();
      await link.close();
    },
  };
});
