import { connectRedis } from '../../src/queue/redis/link.ts';
import type { WebhooksStart } from '../process/messages.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import { WebhookClient } from './webhook-client.ts';
import { WebhookWorker } from './webhook-worker.ts';

runAsChild<WebhooksStart>('webhooks', process.env, ({ redis, workerId, webhooks, secrets }, log, tracer) => {
  const link = connectRedis(redis, log);
  const client = new WebhookClient(webhooks, new Map(Object.entries(secrets)), tracer);
  const sender = new WebhookWorker(
    link,
    workerId,
    webhooks,
    (job) => client.deliver(job),
    () => tellSupervisor({ type: 'alive' }),
  );
  return {
    signWith(newer) {
      client.secrets = new Map(Object.entries(newer));
    },
    async stop() {
      await sender.stop();
      await link.close();
    },
  };
});
