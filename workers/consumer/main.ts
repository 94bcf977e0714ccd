import { Counters } from '../../src/queue/redis/counters.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import type { ConsumerStart } from '../process/messages.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import { Consumer } from './consumer.ts';
import { Reporter } from './reporter.ts';

runAsChild<ConsumerStart>('consumer', ({ redis, workerId, slice, allow }, log) => {
  const link = connectRedis(redis, log);
  const reporter = new Reporter(tellSupervisor, new Counters(link));
  const context = { slice, allow, log, environment: process.env };
  const consumer = new Consumer(link, workerId, context, reporter);
  return {
    assign: (message) => consumer.assign(message),
    async stop() {
      await consumer.stop();
      await reporter.flush();
      await link.close();
    },
  };
});
