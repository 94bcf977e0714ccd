// Overlaps work on a stream, within bounds, and hands its results on in the stream's order.

export interface Started<Result> {
  /** The memory that it holds until it is handed on. */
  bytes: number;
  result: Promise<Result>;
}

/** Rejects as soon as the next result does, even while `items` has nothing to give. */
export function inOrder<Result>(
  items: AsyncIterable<Started<Result>>,
  bounds: { count: number; bytes: number },
  handOn: (result: Result) => void | Promise<void>,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const window: { bytes: number; handedOn: Promise<void> }[] = [];
    let last = Promise.resolve();
    let heldBytes = 0;

    async function feed(): Promise<void> {
      for await (const { bytes, result } of items) {
        // Its failure is reported in its turn.
        result.catch(() => {});
        last = last.then(() => result).then(handOn);
        last.catch(reject);
        window.push({ bytes, handedOn: last });
        heldBytes += bytes;
        while (window.length >= bounds.count || heldBytes > bounds.bytes) {
          const oldest = window.shift();
          await oldest?.handedOn;
          heldBytes -= oldest?.bytes ?? 0;
        }
      }
    }
    feed()
      .finally(() => last)
      .then(resolve, reject);
  });
}
