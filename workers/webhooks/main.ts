import type { Job } from '../../src/core/job.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import type { WebhooksStart } from '../process/messages.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import type { WebhookClient } from './webhook-client.ts';
import { WebhookWorker } from './webhook-worker.ts';

runAsChild<WebhooksStart>('webhooks', ({ redis, workerId, webhooks, secrets }, log) => {
  const link = connectRedis(redis, log);
  // Loaded by the first delivery, since on many hosts none ever comes.
  let client: Promise<WebhookClient> | undefined;
  async function deliver(job: Job) {
    client ??= import('./webhook-client.ts').then(
      ({ WebhookClient }) => new WebhookClient(webhooks, new Map(Object.entries(secrets))),
    );
    return (await client).deliver(job);
  }
  const sender = new WebhookWorker(link, workerId, webhooks, deliver, () =>
    tellSupervisor({ type: 'alive' }),
  );
  return {
    async stop() {
      await sender.stop();
      await link.close();
    },
  };
});
