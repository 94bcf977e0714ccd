import { Counters } from '../../src/queue/redis/counters.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import type { RelayStart } from '../process/messages.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import { Relay } from './relay.ts';
import { createUpstream } from './upstream.ts';

runAsChild<RelayStart>('relay', process.env, ({ redis, workerId, upstreams }, log, tracer) => {
  const link = connectRedis(redis, log);
  const counters = new Counters(link);
  const served = Object.entries(upstreams).map(([name, settings]) =>
    createUpstream(name, settings, counters, log, tracer),
  );
  const relay = new Relay(link, workerId, served, () => tellSupervisor({ type: 'alive' }));
  return {
    async stop() {
      await relay.stop();
      await counters.flush();
      await link.close();
    },
  };
});
