// Tells a host when it first needs a webhook worker. On many hosts it never does.
import { limits } from '../../core/limits.ts';
import { type BullWorker, WEBHOOK_QUEUE } from '../redis/bullmq.ts';
import type { RedisLink } from '../redis/link.ts';

/** Calls `onOwed` once, when a delivery is offered or is found in Redis. */
export function onFirstDelivery(link: RedisLink, onOwed: () => void): void {
  let isOwed = false;
  let reader: BullWorker | undefined;
  let retry: ReturnType<typeof setTimeout> | undefined;

  function announce(): void {
    if (isOwed) return;
    isOwed = true;
    onOwed();
  }

  // "active" counts too, since its sender may be dead.
  function countDeliveries(): Promise<number[]> {
    reader ??= link.bull.manualWorker(WEBHOOK_QUEUE, {});
    return reader.getBackend().getCounts(['waiting', 'active', 'delayed']);
  }

  async function findMissedOffers(): Promise<void> {
    clearTimeout(retry);
    if (isOwed) return;
    const counts = await link.connection.call(countDeliveries).catch(() => undefined);
    if (!counts) retry = setTimeout(findMissedOffers, limits.tickMs).unref();
    else if (counts.some((count) => count > 0)) announce();
  }

  link.subscribe(link.keys.deliveries, { onMessage: announce, onGap: findMissedOffers });
}
