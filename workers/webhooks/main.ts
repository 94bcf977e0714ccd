import type { Job } from '../../src/core/job.ts';
import { connectRedis } from '../../src/queue/redis/link.ts';
import { runAsChild, tellSupervisor } from '../process/run-as-child.ts';
import type { WebhooksStart } from '../process/messages.ts';
import type { Courier } from './webhook-client.ts';
import { Sender } from './webhook-worker.ts';

runAsChild<WebhooksStart>('webhooks', ({ redis, workerId, webhooks, secrets }, log) => {
  const link = connectRedis(redis, log);
  // Loaded by the first delivery, since on many hosts none ever comes.
  let courier: Promise<Courier> | undefined;
  async function deliver(job: Job) {
    courier ??= import('./webhook-client.ts').then(
      ({ Courier }) => new Courier(webhooks, new Map(Object.entries(secrets))),
    );
    return (await courier).deliver(job);
  }
  const sender = new Sender(link, workerId, webhooks, deliver, () => tellSupervisor({ type: 'alive' }));
  return {
    async stop() {
      await sender.stop();
      await link.close();
    },
  };
});
