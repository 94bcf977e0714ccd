import type { Job } from '../../src/core/job.ts';
import { connectRedis } from '../../src/queue/link.ts';
import { runAsChild, tellSupervisor } from '../shared/child.ts';
import type { WebhooksStart } from '../shared/messages.ts';
import type { Courier } from './courier.ts';
import { Sender } from './sender.ts';

runAsChild<WebhooksStart>('webhooks', ({ redis, workerId, webhooks, secrets }, log) => {
  const link = connectRedis(redis, log);
  // Loaded by the first delivery, since on many hosts none ever comes.
  let courier: Promise<Courier> | undefined;
  async function deliver(job: Job) {
    courier ??= import('./courier.ts').then(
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
