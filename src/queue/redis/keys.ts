/** The keys and channels that TypeScript names. The scripts in lua/ spell the rest, under the same tag. */
export function keysUnder(prefix: string) {
  const base = `{${prefix}}:`;
  return {
    base,
    format: `${base}format`,
    bull: `${base}bull`,
    owed: `${base}owed`,
    counters: `${base}counters`,
    offers: `${base}offers`,
    deliveries: `${base}deliveries`,
    reload: `${base}reload`,
    worker: (workerId: string) => `${base}worker:${workerId}`,
  };
}

export const WEBHOOK_QUEUE = 'webhooks';
