import { connectRedis } from '../../src/queue/link.ts';
import { runAsChild, tellSupervisor } from '../shared/child.ts';
import type { WebhooksStart } from '../shared/messages.ts';
import { Courier } from './courier.ts';
import { Sender } from './sender.ts';

runAsChild<WebhooksStart>('webhooks', ({ redis, workerId, webhooks, secrets }, log) => {
  const link = connectRedis(redis, log);
  const courier = new Courier(webhooks, new Map(Object.entries(secrets)));
  const sender = new Sender(link, workerId, webhooks, courier, () => tellSupervisor({ type: 'alive' }));
  return {
    async stop() {
      await sender.stop();
      await link.close();
    },
  };
});
